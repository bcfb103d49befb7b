"""Releases as Asset Administration Shells, in packages and as data-space offers."""
