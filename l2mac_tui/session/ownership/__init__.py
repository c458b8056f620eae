"""One process owns a run, and ownership moves. Other processes follow the run, and send its owner requests."""
