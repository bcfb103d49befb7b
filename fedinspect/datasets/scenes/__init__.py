"""Generated pictures with known labels, for demos and tests."""
