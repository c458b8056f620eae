"""What an agent can call. Each tool is a class whose fields are its arguments."""
