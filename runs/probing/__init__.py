"""Probes: what an endpoint really does, found out by ordinary receipted runs."""
