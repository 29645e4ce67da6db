"""`make bench`, or `make bench ARGS="batches history"` for some of it."""

import sys

from tests.benchmarks import growth, latency, local, throughput

PARTS = [throughput.batches, throughput.workers, latency.responses, latency.audience, latency.large_run]
PARTS += [latency.footprint, local.generation, growth.features, growth.history]

for name in sys.argv[1:] or [part.__name__ for part in PARTS]:
    {part.__name__: part for part in PARTS}[name]()
