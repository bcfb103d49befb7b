"""What the line keeps: verdicts, their inputs and labels, and how they leave again."""
