"""What a turn works with: the run, the workspace, the gate, the context window, the briefing and the halts."""
