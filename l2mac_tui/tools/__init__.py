"""The tools that an agent can call. Each is a class whose fields are its arguments, and `built_in.py` lists them."""
