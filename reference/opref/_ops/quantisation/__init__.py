"""Quantisation, and the products of quantised matrices."""
