"""A worker: one event loop that sends the attempts, and one thread that writes what becomes of them."""
