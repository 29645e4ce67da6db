"""xlsx, with each cell as the sheet shows it where that matters: 007 stays 007."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice
from typing import Any

from planner.tables.table import MAX_BYTES, MAX_COLUMNS, Record, Table, Unreadable, filled, from_grid, within_limits
from planner.values import listing

# A workbook is zipped XML, which is many times the size of its text.
MAX_UNZIPPED = 8 * MAX_BYTES
DIGITS_FORMAT = re.compile(r"0(?:0|\\?[- ])*")


def read(data: bytes, sheet: str, header_row: int | None) -> Table:
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNZIPPED:
            raise Unreadable(f"The workbook unpacks to more than {MAX_UNZIPPED // 2**20} MB.")
        sheets = {one.title: one for one in _open(data, values=False).worksheets if one.sheet_state == "visible"}
        widths = {title: _width(one) for title, one in sheets.items()}
        used = [title for title, width in widths.items() if width]
        # A sheet of notes beside a table is no rival to it.
        likely = [title for title in used if widths[title] > 1] or used
        if sheet not in used and (sheet or len(likely) > 1):
            raise Unreadable(
                f"The sheets with rows are {listing([f'“{title}”' for title in used])}. Say which to read."
            )
        title = sheet or next(iter(likely), "")
        found = list(_records(sheets[title], data)) if title else []
    except Unreadable:
        raise
    except Exception:
        # openpyxl lets the errors of every layer beneath it through.
        raise Unreadable("This is not an xlsx workbook that can be read. Save it again as xlsx or CSV.") from None
    table = from_grid(found, header_row, ragged=True)
    table.notes.insert(0, f"Read the sheet “{title}”" + (f", one of {len(used)}." if used[1:] else "."))
    return table


def _open(data: bytes, values: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values)


def _rows(sheet: Any) -> Iterator[Any]:
    # The size that a file states is often wrong, and would cut rows off.
    sheet.reset_dimensions()
    return iter(sheet.iter_rows())


def _width(sheet: Any) -> int:
    counts = (sum(cell.value is not None for cell in row) for row in _rows(sheet))
    return max(islice(filter(None, counts), 10), default=0)


def _records(sheet: Any, data: bytes) -> Iterator[Record]:
    results, kept = None, 0
    for number, row in enumerate(_rows(sheet), 1):
        if any(cell.data_type == "f" for cell in row):
            # A formula's result is in a second reading of the file, which most files never need.
            results = results or enumerate(_rows(_open(data, values=True)[sheet.title]), 1)
            computed = next(found for at, found in results if at == number)
            if any(
                cell.data_type == "f" and other.value is None and other.data_type == "n"
                for cell, other in zip(row, computed, strict=False)
            ):
                raise Unreadable(
                    f"Row {number} has a formula with no stored result. Open the workbook and save it again."
                )
            row = computed
        cells = [_shown(cell, number) for cell in row[: 2 * MAX_COLUMNS]]
        if filled(cells):
            kept += 1
            within_limits(kept, filled(cells))
            yield number, cells


def _shown(cell: Any, number: int) -> str:
    value = cell.value
    if cell.data_type == "e":
        raise Unreadable(f"Row {number} has the error {value} in cell {cell.coordinate}.")
    if value is None or isinstance(value, str):
        # A carriage return is stored as an escape.
        return (value or "").replace("_x000D_\n", "\n").replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, date | time) or not isinstance(value, int | float):
        return str(value)
    pattern = cell.number_format
    if value == int(value) >= 0 and DIGITS_FORMAT.fullmatch(pattern) and len(str(int(value))) <= pattern.count("0"):
        digits = iter(str(int(value)).zfill(pattern.count("0")))
        return "".join(next(digits) if mark == "0" else mark for mark in pattern.replace("\\", ""))
    if pattern.endswith("%"):
        return f"{value * 100:.15g}%"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
