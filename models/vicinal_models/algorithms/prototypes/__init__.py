"""Prototype methods: classifiers that summarise each class by a few points."""
