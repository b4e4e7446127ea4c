"""How values are written as text: numbers, dates, categories and missing values.

Both the SDK and the models stand on this package, which imports neither.
"""
