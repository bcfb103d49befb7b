"""One folder a task; the one training loop; releases; the inference runtime."""
