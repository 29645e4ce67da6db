"""A table of text, and finding its header in a grid of cells."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from planner.values import excerpt, plural, too_deep

MAX_ROWS = 200_000
MAX_COLUMNS = 200
MAX_CELLS = 5_000_000
MAX_BYTES = 50 * 2**20
# How far down a header is looked for.
SAMPLE = 50
# A row's number as its file shows it, and its cells.
Record = tuple[int, list[str]]


class Unreadable(Exception):
    """The message names the cause, and the row where there is one."""


class Spelled(float):
    """A JSON number that remembers how it was written, so that version 3.10 does not become 3.1."""

    def __init__(self, text: str) -> None:
        self.text = text


@dataclass
class Table:
    columns: list[str]
    # None where a row of JSON lacks the field.
    rows: list[list[str | None]]
    numbers: list[int]
    # How it was read, for the preview.
    notes: list[str] = field(default_factory=list)

    def part(self, start: int, stop: int | None = None) -> "Table":
        return Table(self.columns, self.rows[start:stop], self.numbers[start:stop])

    def objects(self) -> list[dict[str, str]]:
        return [
            {name: cell for name, cell in zip(self.columns, row, strict=True) if cell is not None} for row in self.rows
        ]


def key(name: str) -> str:
    """Column names match whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def within_limits(rows: int, columns: int) -> None:
    if rows > MAX_ROWS + SAMPLE or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise Unreadable(f"A batch takes {MAX_ROWS:,} rows, {MAX_COLUMNS} columns and {MAX_CELLS:,} cells at most.")


def checked(table: Table) -> Table:
    if not table.rows:
        raise Unreadable("There are no rows" + (" below the header." if table.columns else "."))
    within_limits(len(table.rows) + SAMPLE, 0)
    within_limits(len(table.rows), len(table.columns))
    return table


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def header_at(records: list[Record], header_row: int | None) -> int:
    """The first record that is as wide as the usual row. A title above it fills fewer cells."""
    if header_row:
        for at, (number, _) in enumerate(records):
            if number == header_row:
                return at
        raise Unreadable(f"Row {header_row} is empty or does not exist, so it cannot be the header.")
    sample = records[:SAMPLE]
    # An index column has no name, so a row's width is where it ends, not how many cells it fills.
    widths = [max(at for at, cell in enumerate(cells, 1) if cell.strip()) for _, cells in sample]
    usual = Counter(sorted(widths, reverse=True)).most_common(1)[0][0]
    wanted = usual if usual > 1 else min(max(widths), 2)
    at = next(at for at, width in enumerate(widths) if width >= wanted)
    adjoins = [one[0] + 1 == other[0] for one, other in pairwise(sample)]
    # A title as wide as the table stands apart from it.
    if adjoins[at : at + 2] == [False, True]:
        return at + 1
    if at and adjoins[at - 1] and filled(sample[at - 1][1]) > 1:
        raise Unreadable(
            f"Row {sample[at - 1][0]} may be a title, or a header that lacks a name. Say which row is the header."
        )
    return at


def from_grid(records: list[Record], header_row: int | None, ragged: bool) -> Table:
    """`ragged` grids leave out their empty last cells. In the others a short row is a sign of damage."""
    if not records:
        raise Unreadable("There are no rows.")
    at = header_at(records, header_row)
    number, header = records[at]
    named = [position for position, name in enumerate(header) if name.strip()]
    columns = [header[position].strip() for position in named]
    within_limits(len(records) - at, len(columns))
    for name, count in Counter(map(key, columns)).items():
        if count > 1:
            raise Unreadable(f"Row {number}, the header, has {count} columns named “{excerpt(name)}”. Rename one.")
    table = Table(
        columns, [], [], [f"The header is row {number}." + (f" {plural(at, 'row')} above it skipped." if at else "")]
    )
    # An unnamed column before the last name is an index or a margin. Anything beyond it has slipped.
    width = named[-1] + 1
    for number, cells in records[at + 1 :]:
        if filled(cells[width:]) or (len(cells) < width and not ragged):
            cause = (
                "Give its column a name." if ragged else "A cell with a separator or a line break in it needs quotes."
            )
            raise Unreadable(f"Row {number} has {plural(len(cells), 'cell')}, and the header has {width}. {cause}")
        if cells[:width] == header[:width] and len(columns) > 1:
            raise Unreadable(f"Row {number} repeats the header. Remove it, or it would be sent as a prompt.")
        table.rows.append([cells[position] if position < len(cells) else "" for position in named])
        table.numbers.append(number)
    return checked(table)


def from_objects(objects: Iterable[tuple[int, object]]) -> Table:
    """Rows as JSON has them. A bare string is a prompt."""
    table, places = Table([], [], []), dict[str, int]()
    known: dict[str, int] = {}
    for number, item in objects:
        item = {"prompt": item} if isinstance(item, str) else item
        if not isinstance(item, dict):
            raise Unreadable(f"Row {number} is not a JSON object.")
        row: list[str | None] = [None] * len(table.columns)
        for name, value in item.items():
            if name not in known:
                known[name] = places.setdefault(key(name), len(places))
            if known[name] == len(row):
                table.columns.append(_whole(name, number))
                row.append(None)
                within_limits(0, len(row))
            if row[known[name]] is not None:
                raise Unreadable(f"Row {number} has two fields named “{excerpt(name)}”. Rename one.")
            row[known[name]] = _whole(_text(value, number), number)
        table.rows.append(row)
        table.numbers.append(number)
        within_limits(len(table.rows), len(table.columns))
    for row in table.rows:
        row += [None] * (len(table.columns) - len(row))
    return checked(table)


def _text(value: object, number: int) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Spelled):
        return value.text
    if too_deep(value):
        raise Unreadable(f"Row {number} is nested too deeply.")
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _whole(text: str, number: int) -> str:
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        raise Unreadable(f"Row {number} holds half of a surrogate pair, which is not text.") from None
    return text
