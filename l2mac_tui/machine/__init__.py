"""The control unit, and its requests to the model."""
