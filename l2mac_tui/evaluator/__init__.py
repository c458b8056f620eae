"""The evaluator: finds a store's projects, installs what they need, and runs their checks."""
