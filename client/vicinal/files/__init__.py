"""Files as people save them: one reader for the SDK and the command line, and the writer of predictions."""
