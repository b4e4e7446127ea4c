"""From a caller's raw cells to a typed table and its target."""
