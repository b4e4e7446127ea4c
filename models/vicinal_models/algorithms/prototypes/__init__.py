"""Classifiers that sum each class up in a few points (ESL 13.2)."""
