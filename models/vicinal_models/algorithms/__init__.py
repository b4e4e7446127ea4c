"""The contract that an algorithm fulfils, the catalogue, and one folder for each family."""
