"""Finds defects and parts as boxes, with a YOLO network."""
