"""The models in memory: the cache, what each reference points at, and updates of their rows."""
