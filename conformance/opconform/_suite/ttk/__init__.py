"""Operators that are known only through a TTK golden plug-in."""
