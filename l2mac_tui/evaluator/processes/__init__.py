"""Processes: their sandbox, their limits and the consent that they need."""
