"""Checks a unit against its parts list, and keeps what the inspector says of it."""
