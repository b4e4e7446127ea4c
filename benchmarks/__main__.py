"""`python -m benchmarks [NAME...]` prints the tables of docs/benchmarks.md."""

import sys
from importlib import import_module

for name in sys.argv[1:] or ["kdtree", "serving", "start", "wide", "metrics", "index_choice", "updates", "methods"]:
    import_module(f"benchmarks.{name}").main()
