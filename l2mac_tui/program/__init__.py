"""The instruction registry, requirements and program files."""
