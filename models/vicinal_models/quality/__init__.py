"""How good a model is: on held-out rows, on a caller's, and against another."""
