"""Attention, its caches and its positions."""
