"""Numerical methods that several families of algorithms share."""
