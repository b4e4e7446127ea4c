"""The handlers of Vicinal's own RPCs, each a function from a request message to its reply."""
