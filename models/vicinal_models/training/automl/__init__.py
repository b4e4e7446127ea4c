"""`algorithm="auto"`: choosing an algorithm and its parameters within a time budget."""
