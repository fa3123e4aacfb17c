"""Graphs of operators: building them, inferring their shapes and evaluating them."""
