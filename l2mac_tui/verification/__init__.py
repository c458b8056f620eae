"""Decides whether an instruction may end: its checks, proof for its tests, and the comparison with old tests."""
