"""Disposable copies of a commit, for lanes, proofs and the reviewer."""
