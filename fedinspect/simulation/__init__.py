"""Non-IID splits, runs on one machine, comparisons, the report."""
