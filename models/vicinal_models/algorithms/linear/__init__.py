"""Linear models: least squares, and the single-layer learners."""
