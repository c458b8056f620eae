"""A browser in an agent's environment."""
