"""Compares the derived bounds with those that the bundled operators state."""
