"""Quality from production parameters."""
