"""The operator's port: pages behind a password, a health check and metrics."""
