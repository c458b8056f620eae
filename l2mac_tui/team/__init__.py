"""What a team has written down for its agents, in the places where other tools keep it: rules and skills."""
