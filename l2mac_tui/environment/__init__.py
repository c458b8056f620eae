"""Where a project's processes run: in the sandbox, or on the bare host."""
