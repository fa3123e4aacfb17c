"""Spreads cases over worker processes, so that a crash or a hang costs one case."""
