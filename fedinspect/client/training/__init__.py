"""A plant's side of a run: its steps, its masks, what it remembers, and its vote."""
