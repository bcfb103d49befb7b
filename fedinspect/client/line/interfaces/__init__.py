"""How other programs and machines reach the stations."""
