"""Algorithms and the table handling that they share: arrays in, arrays out."""
