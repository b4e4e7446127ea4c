"""From a training spec and a caller's table to a model that is ready to store."""
