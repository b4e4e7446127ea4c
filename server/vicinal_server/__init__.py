"""The Vicinal server: transport, service, registry and jobs."""
