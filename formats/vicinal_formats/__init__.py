"""This package knows how values are written as text: numbers, dates, categories and missing values.

Both the SDK and the models import it, and it imports neither.
"""
