"""Classifiers that model how each class generates its rows."""
