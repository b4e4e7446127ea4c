"""The handlers of Vicinal's own RPCs. None knows the transport or the caller.

A handler is a function from the `Backend` and a request to the reply. Where the proto has a stream, it takes or returns
an iterator. A call that one loaded model answers has a `ModelRpc` instead.
"""
