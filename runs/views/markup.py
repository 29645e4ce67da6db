"""A model's text as HTML in which nothing runs and nothing loads."""

from typing import Any

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from planner.selection.json_text import parse

# Lexers are regular expressions, and some are slow on long or odd input.
MOST_HIGHLIGHTED = 20_000
MOST_RENDERED = 200_000


def highlighted(code: str, language: str, _: str = "") -> str:
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return escape(code)
    # This one decodes Python literals instead of showing them.
    if len(code) > MOST_HIGHLIGHTED or lexer.name == "Raw token data":
        return escape(code)
    return highlight(code, lexer, HtmlFormatter(nowrap=True))


def _link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    tokens[index].attrs |= {
        "rel": "noopener noreferrer nofollow",
        "target": "_blank",
        "title": tokens[index].attrs["href"],
    }
    return renderer.renderToken(tokens, index, options, env)


def _cell(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    # Alignment comes as an inline style, which the content security policy forbids.
    if style := tokens[index].attrs.pop("style", ""):
        tokens[index].attrs["class"] = style.removeprefix("text-align:")
    return renderer.renderToken(tokens, index, options, env)


# Without the image rule, an image is a link: its address could otherwise carry text to a stranger unasked.
MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True, "highlight": highlighted})
MARKDOWN.enable(["table", "strikethrough"]).disable(["image", "reference"])
for rule, render in (("link_open", _link), ("th_open", _cell), ("td_open", _cell)):
    MARKDOWN.add_render_rule(rule, render)


def rendered(text: str) -> SafeString:
    parsed = parse(text)
    if isinstance(parsed.value, dict | list) and not parsed.fenced:
        return format_html("<pre><code>{}</code></pre>", mark_safe(highlighted(text, "json")))
    if len(text) > MOST_RENDERED:
        return format_html("<pre>{}</pre>", text)
    return mark_safe(MARKDOWN.render(text))


def marked(text: str, spans: list[list[int]]) -> SafeString:
    """The raw text, with the places where checks failed."""
    parts, at = [], 0
    for start, end in sorted(spans):
        if start >= at:
            parts += [escape(text[at:start]), format_html("<mark>{}</mark>", text[start:end])]
            at = end
    return mark_safe("".join([*parts, escape(text[at:])]))
