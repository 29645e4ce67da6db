"""Batches: one plan over many rows, reserved at once and dispatched a few rows at a time."""
