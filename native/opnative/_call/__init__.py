"""Describes an operator of either ABI in one way, and runs it on arrays."""
