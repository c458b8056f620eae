"""Lets installs use the user's package registries without seeing their logins."""
