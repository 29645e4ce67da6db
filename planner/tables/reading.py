"""Tell a file's format, and read it."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from planner.tables import delimited, workbook
from planner.tables.table import MAX_BYTES, Spelled, Table, Unreadable, from_objects, key

HEADINGS = ("prompt", "prompts")
FORMATS = {
    "auto": "Work it out",
    **{name: f"{name.capitalize()}-separated" for name in delimited.SEPARATORS},
    "column": "One column under a header",
    "lines": "One prompt a line",
    "json": "JSON or JSON Lines",
}


def read(data: bytes, filename: str = "", form: str = "auto", header_row: int | None = None, sheet: str = "") -> Table:
    if len(data) > MAX_BYTES:
        raise Unreadable(f"The file is over the limit of {MAX_BYTES // 2**20} MB.")
    if data.startswith(b"PK\x03\x04"):
        return workbook.read(data, sheet, header_row)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable("This is an old or password-protected Excel file. Save it as xlsx or as CSV UTF-8.")
    text = _decoded(data)
    # Rows copied from a chat come in its code fence.
    if fenced := re.fullmatch(r"\s*```\w*\n(.*)\n```\s*", text, re.DOTALL):
        text = "\n" + fenced[1]
    suffix = PurePath(filename).suffix.lower()
    if form == "json" or (form == "auto" and (suffix in (".json", ".jsonl", ".ndjson") or _looks_like_json(text))):
        table = from_objects(_objects(text))
        table.notes.append("Read as JSON.")
        return table
    if form == "auto":
        text, stated = delimited.declared(text)
        tabular = suffix in (".csv", ".tsv") or header_row is not None
        # Sentences have commas, so plain text is a table only if most rows agree.
        among = ["tab"] if suffix == ".txt" else list(delimited.SEPARATORS)
        if key(text.lstrip().partition("\n")[0][:100]) in HEADINGS and not header_row:
            among = []
        form = (
            stated
            or delimited.guess(text, header_row, among, 0 if tabular else 0.5)
            or ("column" if tabular else "lines")
        )
    if form != "lines":
        return delimited.read(text, None if form == "column" else form, header_row)
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    headed = bool(lines) and key(lines[0][1]) in HEADINGS
    table = from_objects(lines[headed:])
    table.notes.append("Read as one prompt a line" + (", below a header." if headed else "."))
    return table


def _decoded(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as fault:
        line = data.count(b"\n", 0, fault.start) + 1
        raise Unreadable(f"Line {line} is not UTF-8 or UTF-16 text. In Excel, save as “CSV UTF-8” or xlsx.") from None
    # The same file gives the same prompts, whichever system saved it. Ctrl-Z is DOS's end of file.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _looks_like_json(text: str) -> bool:
    start = "".join(text[:1000].split())
    return start.startswith(('{"', "[{", '["'))


def _objects(text: str) -> Iterator[tuple[int, Any]]:
    """One array, or one value after another. Rows are numbered by line in the second case."""
    decoder, at, line = json.JSONDecoder(object_pairs_hook=_once_each, parse_float=Spelled), 0, 1
    values: list[tuple[int, Any]] = []
    while (start := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as fault:
            raise Unreadable(f"Line {fault.lineno} is not JSON: {fault.msg.lower()} (column {fault.colno}).") from None
        except (RecursionError, ValueError):
            raise Unreadable(f"The JSON from line {line} is nested too deeply, or holds too long a number.") from None
        values.append((max(line, values[-1][0] + 1) if values else line, value))
        line += text.count("\n", start, at)
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and any(isinstance(inner, dict | list) for inner in whole.values()):
        # Exports often wrap their rows: {"version": 1, "data": [...]}.
        nested = [inner for inner in whole.values() if isinstance(inner, dict | list)]
        if (
            len(nested) > 1
            or not isinstance(nested[0], list)
            or (len(whole) > 1 and not all(isinstance(one, dict) for one in nested[0]))
        ):
            raise Unreadable("This is one JSON object, and it is unclear where its rows are. Give a list of objects.")
        whole = nested[0]
    return enumerate(whole, 1) if isinstance(whole, list) else iter(values)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise Unreadable(f"An object has the same field twice, among: {', '.join(found)[:200]!a}.")
    return found
