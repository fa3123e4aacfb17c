"""Planted faults, and correct kernels written in other ways. See docs/planted-faults.md."""
