"""An agent of the user's own as the model. It speaks the Agent Client Protocol, and gets our tools through MCP."""
