"""Measurements of the compiler itself. They need no GPU."""
