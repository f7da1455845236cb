# The Python extension.
