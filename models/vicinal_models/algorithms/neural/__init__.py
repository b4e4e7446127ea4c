"""Neural networks, and the gradient descent that they share with the single-layer learners."""
