"""The model registry holds everything that the server keeps in SQL: models, aliases, jobs, uploads and keys.

A function that takes a `Connection` runs in its caller's transaction. If it writes, that transaction must come from
`Database.write`. A function that takes a `Database` opens transactions of its own, so call it outside any other.
"""
