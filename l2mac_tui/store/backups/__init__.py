"""Backups of what git cannot bring back: ignored files, permissions and overwritten versions."""
