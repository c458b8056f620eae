"""Running checks, reading their results, and deciding which failures block."""
