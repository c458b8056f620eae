"""The model protocol and its providers. The only package that imports the providers' SDKs."""
