"""This layer turns a caller's raw cells into a typed table and its target.

In training, `type_detection.py` decides each column's kind, format and categories, and `targets.py` reads the target.
From then on the `Encoder` of `encoding.py` reads every table by those decisions.

A *code* is an index among a column's distinct values, categories or classes.
"""
