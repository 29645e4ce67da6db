"""Checks and rankers, over plain values."""
