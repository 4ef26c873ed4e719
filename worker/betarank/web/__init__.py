"""HTTP: the read API, the live page, health checks and metrics."""
