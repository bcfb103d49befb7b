"""The coordinator's side of a run: the round loop, its sums, and the gate at its end."""
