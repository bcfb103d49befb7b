"""What runs at a plant."""
