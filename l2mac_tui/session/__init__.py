"""An open run and the commands that front ends send it."""
