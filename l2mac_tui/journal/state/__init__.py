"""The state of a run, and the fold that computes it from the journal's events."""
