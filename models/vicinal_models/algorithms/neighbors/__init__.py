"""Exact nearest-neighbour search, and the algorithms built on it."""
