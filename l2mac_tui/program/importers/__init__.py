"""Reads programs from files, including the plans that other tools write."""
