"""Records events in the journal, keeps the state up to date, and tells listeners."""
