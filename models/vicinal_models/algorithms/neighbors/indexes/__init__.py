"""Exact indexes of points. They know nothing of ids, targets or the user's columns. Start at `base.py`."""
