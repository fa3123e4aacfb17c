"""Operators that do the same to every tensor of a list."""
