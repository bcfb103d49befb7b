"""Learns what good parts look like, and rejects what looks otherwise."""
