"""Reads the store without changing it: text, searches, outlines, diffs and logs."""
