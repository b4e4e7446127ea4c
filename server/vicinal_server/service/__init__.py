"""The service, which knows no transport: the table of methods, and the dispatch of every call."""
