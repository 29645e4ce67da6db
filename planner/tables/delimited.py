"""CSV and its kin."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from planner.tables.table import (
    MAX_BYTES,
    SAMPLE,
    Record,
    Table,
    Unreadable,
    filled,
    from_grid,
    header_at,
    within_limits,
)

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
csv.field_size_limit(MAX_BYTES)


def records(text: str, separator: str) -> Iterator[Record]:
    """Numbered as a spreadsheet numbers them: a quoted line break starts no new row."""
    number = kept = 0
    try:
        for number, cells in enumerate(
            csv.reader(
                io.StringIO(text, newline=""), delimiter=separator, strict=True, skipinitialspace=separator in ",;|"
            ),
            1,
        ):
            if filled(cells):
                kept += 1
                within_limits(kept, 0)
                yield number, cells
    except csv.Error:
        raise Unreadable(
            f'Row {number + 1} has a quote that is not closed. A quote inside a quoted cell is written "".'
        ) from None


def read(text: str, name: str | None, header_row: int | None) -> Table:
    """`name` is a key of SEPARATORS, or None for a table of one column."""
    # No text has this character, so a single column keeps its commas.
    table = from_grid(list(records(text, SEPARATORS[name] if name else "\uffff")), header_row, ragged=False)
    table.notes.insert(0, f"Read as {name}-separated." if name else "Read as one column.")
    return table


def declared(text: str) -> tuple[str, str | None]:
    """Excel's `sep=;` line, which is not a row."""
    match = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)
    names = {separator: name for name, separator in SEPARATORS.items()}
    return (text[match.end() :], names.get(match[1])) if match else (text, None)


def guess(text: str, header_row: int | None, among: list[str], least_fit: float) -> str | None:
    """The separator under which the first rows agree best with their header."""
    fits = {name: fit for name in among if (fit := _fit(text, SEPARATORS[name], header_row)) >= least_fit}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and "tab" not in best:
        raise Unreadable(f"The rows can be split at a {best[0]} or at a {best[1]}. Say which the file uses.")
    return "tab" if "tab" in best else best[0] if best else None


def _fit(text: str, separator: str, header_row: int | None) -> float:
    sample: list[Record] = []
    # The rows before a damaged one still tell. Reading it for real reports the damage.
    with suppress(Unreadable):
        sample += islice(records(text, separator), SAMPLE + (header_row or 0))
    if not sample:
        return -1
    try:
        at = header_at(sample, header_row)
    except Unreadable:
        # This may well be the separator. Reading it for real says what is unclear.
        return 0.5 if filled(sample[0][1]) > 1 else -1
    header, below = sample[at][1], [cells for _, cells in sample[at + 1 :]]
    if filled(header) < 2 or (at and not below):
        return -1
    # In a sentence a space follows the comma, unless it groups thousands. A program writes none.
    prose = separator != "\t" and separator not in THOUSANDS.sub("", text[:20_000]).replace(f"{separator} ", "")
    sentences = any(len(name.split()) > 3 or name.rstrip().endswith((".", "?", "!")) for name in header)
    line = separator.join(header)
    if prose and (at or sentences or (separator == "," and " " in line and THOUSANDS.search(line))):
        return -1
    share = (
        sum(len(cells) >= len(header) and not filled(cells[len(header) :]) for cells in below) / len(below)
        if below
        else 1
    )
    # Commas in a single column's text can pass for a header further down, but seldom with rows to match.
    return share - at / 1000 if not at or (share > 0.8 and at <= max(len(below), 3)) else -1
