"""What runs at the neutral operator."""
