"""Derives error bounds by running a plain reference on arrays that carry them.

An `enclosure` holds a float64 value and what a right kernel may have instead. The `rules` say what
each operation does to one. `numpy_front` and `torch_front` give them the two libraries' interfaces.
docs/reference/derived-bounds.md explains the model.
"""
