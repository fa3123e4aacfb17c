"""Planted faults, and correct kernels in other forms. See docs/development/planted-faults.md."""
