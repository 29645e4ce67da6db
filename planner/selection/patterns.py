"""Users' regular expressions, matched in linear time by RE2."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from planner.problems import Problem, error, warning


@lru_cache(maxsize=64)
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def pattern_problems(pattern: str, field: str) -> Iterator[Problem]:
    try:
        compiled(pattern)
    except re2.error as fault:
        reason = fault.args[0].decode(errors="replace") if isinstance(fault.args[0], bytes) else fault.args[0]
        yield error(
            "pattern-invalid", field, f"RE2 cannot read this ({reason}). It has no lookaround or backreferences."
        )
        return
    if re.search(r"\\[wWbB]", pattern.replace("\\\\", "")):
        message = r"Here \w and \b know ASCII letters only. For é or 春, use \p{L}."
        yield warning("pattern-ascii-only", field, message)
