"""What the operator has published, for anyone to find."""
