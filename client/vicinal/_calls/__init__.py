"""The calls of `Client`, by topic."""
