"""Draws cases with Hypothesis, which no other part imports, and shrinks those that fail."""
