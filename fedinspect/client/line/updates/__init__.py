"""How a new release comes to decide verdicts: offer, trial, approval, and the way back."""
