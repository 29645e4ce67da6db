"""Template filters for figures."""

from decimal import Decimal
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from planner import route, values

register = template.Library()
register.filter("dollars", route.dollars)
register.filter("pretty", values.pretty)
register.filter("listing", values.listing)
register.filter("plural", values.plural)


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@register.filter
def millis(milliseconds: int | None) -> str:
    return duration(None if milliseconds is None else milliseconds / 1000)


@register.filter
def compact(number: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**4, "K")):
        if number >= size:
            return f"{number / (1000 if letter == 'K' else size):.1f}".removesuffix(".0") + letter
    return f"{number:,}"


@register.filter
def short(price: Decimal | str) -> Decimal:
    """1.400000 as 1.40."""
    exact, cents = Decimal(price), Decimal(price).quantize(Decimal("0.01"))
    return cents if cents == exact else exact.normalize()


@register.filter
def percent(share: float | None) -> str:
    return "—" if share is None else f"{share:.1%}".replace(".0%", "%")


@register.filter
def ago(moment: Any) -> SafeString:
    recent = (timezone.now() - moment).total_seconds() < 60
    words = "just now" if recent else f"{timesince(moment, depth=1)} ago"
    exact = f"{timezone.localtime(moment):%Y-%m-%d %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)


@register.filter
def first_sentence(text: str) -> str:
    return text.partition(". ")[0].removesuffix(".") + "."


@register.filter
def item(mapping: dict[str, Any], key: str) -> Any:
    """For keys with dots in them."""
    return mapping.get(key, "")


@register.inclusion_tag("parts/meter.html")
def meter(total: int, **parts: int) -> dict[str, Any]:
    """A bar of parts, each styled by its name. In SVG, since the content security policy allows no inline style."""
    scale, start, bars = max(total or 0, sum(parts.values()), 1), 0.0, []
    for name, amount in parts.items():
        bars.append({"name": name, "x": f"{start:.2f}", "width": f"{100 * amount / scale:.2f}"})
        start += 100 * amount / scale
    return {"bars": bars}
