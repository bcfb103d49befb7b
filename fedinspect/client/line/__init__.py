"""Inspection on the line: stations that judge parts, the ways to reach them, and what they keep."""
