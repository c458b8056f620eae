"""Calls to git: objects, status, merges, and what the user has done with their own git."""
