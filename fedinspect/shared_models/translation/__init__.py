"""Makes rendered pictures look like a plant's own. What it learns stays at the plant."""
