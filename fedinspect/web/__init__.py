"""What the coordinator and the line both need to serve a port: TLS, logins and limits."""
