"""The Vicinal server. Its folders are layers, and each imports only those below it: see docs/architecture.md."""
