"""The hooks that a traced process installs in Python and in the libraries that it uses."""
