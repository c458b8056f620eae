"""Carries a whole run to another clone, as one file. docs/storage.md describes that file."""
