"""Tools from MCP servers. Only `connection.py` imports the SDK, and it is loaded when a server is first used."""
