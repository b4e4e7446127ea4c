"""This package converts between Python data and the messages of `vicinal.v1`. The SDK and the server share it.

- `values` has single values and dense arrays, `tables` a request's table, and `answers` the arrays of a reply.
- `decisions` has priors, costs and class weights, and `names` has model references and API tokens.
- `arrow`, `arrow_types` and `ipc_headers` build Arrow tables, and check those that come from a caller.

A one-row Predict passes through `values`, `tables` and `answers` at both ends, and is measured in microseconds. On that
path, even one more function call for each row or cell shows in `benchmarks/one_row.py`.
"""
