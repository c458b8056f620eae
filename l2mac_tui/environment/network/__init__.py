"""The sandbox's own network, and the few ways out of it and into it."""
