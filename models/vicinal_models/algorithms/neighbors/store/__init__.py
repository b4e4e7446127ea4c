"""A version's stored rows under their indexes: updating them, and finding the nearest. Start at `indexed_rows.py`.

A search gives its results in one of two forms. `NeighborLists` are for voting: they have every tie, and name no row.
`NearestRows` are for showing: they have exactly k rows, with ties in id order.
"""
