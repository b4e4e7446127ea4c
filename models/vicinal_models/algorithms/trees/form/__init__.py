"""The stored form of trees, and the tools that write and prune it."""
