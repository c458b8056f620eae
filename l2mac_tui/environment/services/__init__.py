"""Starts the services that a recipe names, such as a database, in an environment."""
