"""Tables and algorithms: arrays in, arrays out, with no knowledge of gRPC or SQL.

The folders are layers, and each imports only those after it: serving, training, algorithms, storage, solvers,
features, evaluation, data, core, compute. docs/architecture.md says what each is for.
"""
