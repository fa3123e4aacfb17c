"""Operators that read an image between its pixels, and those on boxes."""
