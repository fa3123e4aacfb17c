"""Convolutions, their transposes, their gradients and their quantised forms."""
