"""The collector turns an engine's events into candidates and usage. It needs neither a database nor a network."""

from runs.collector.collector import Collector, Expected, Reply
from runs.collector.slot import Drawn

__all__ = ["Collector", "Drawn", "Expected", "Reply"]
