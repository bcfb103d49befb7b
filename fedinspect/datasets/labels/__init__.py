"""Readers of box labels. Each turns one file into `ImageLabels`, with classes by name."""
