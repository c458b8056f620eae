"""Says what a run has achieved, in words and as JSON."""
