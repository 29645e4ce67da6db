"""Rankers order the candidates that passed. None of them may look at an index to do it."""
