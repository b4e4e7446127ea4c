"""The registry's promises, tried on real processes under faults and load."""
