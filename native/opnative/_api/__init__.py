"""Generates the Python functions of a library, with their docstrings and stubs."""
