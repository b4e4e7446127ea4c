"""Linear models: least squares regression, and the single-layer models that can be updated with new rows."""
