"""The evaluator: checks, project environments and sandboxed processes."""
