"""What the coordinator and the line both need of HTTP: ports, TLS, logins, limits, metrics and calls out."""
