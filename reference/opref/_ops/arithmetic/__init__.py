"""Arithmetic, comparisons and logic on several tensors."""
