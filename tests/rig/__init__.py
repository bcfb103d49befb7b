"""Real processes and networks for tests and benchmarks."""
