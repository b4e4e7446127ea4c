"""Running queued jobs in worker processes."""
