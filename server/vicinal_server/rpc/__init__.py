"""The gRPC transport. It makes a route of each method in the table, and hands its calls to the scheduler."""
