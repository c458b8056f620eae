"""What agents are told: roles, first messages, handovers and the context window."""
