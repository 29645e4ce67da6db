"""Rows for a batch, from files as people save them. What is ambiguous is refused, with its row and its cause."""

from planner.tables.reading import FORMATS, read
from planner.tables.table import MAX_BYTES, MAX_ROWS, Table, Unreadable, from_objects

__all__ = ["FORMATS", "MAX_BYTES", "MAX_ROWS", "Table", "Unreadable", "from_objects", "read"]
