"""What a run has to show for itself, in words and as JSON."""
