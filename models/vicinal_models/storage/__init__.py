"""What a version stores: its record, its manifest, its rows and its held-out results."""
