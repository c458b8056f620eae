"""A terminal debugger for programs that a language model executes. The command line is the public interface."""

__version__ = "0.3.0"
