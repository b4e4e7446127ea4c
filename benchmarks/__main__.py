"""`python -m benchmarks [NAME...]` prints the tables of docs/benchmarks.md."""

import sys
from importlib import import_module

NEIGHBOURS = ["kdtree", "serving", "start", "wide", "metrics", "index_choice", "updates", "methods"]

for name in sys.argv[1:] or [
    *NEIGHBOURS,
    "bayes",
    "prototypes",
    "trees",
    "margins",
    "deep",
    "one_row",
    "auto",
    "files",
    "matrix",
]:
    import_module(f"benchmarks.{name}").main()
