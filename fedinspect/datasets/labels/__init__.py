"""Readers of labels: boxes in any common format, or a grade for each whole image."""
