"""Lanes, in which instructions run side by side, and their landing on the run's branch."""
