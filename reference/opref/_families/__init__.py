"""Families: decorators that turn a float64 function into an `Operator`, supplying defaults."""
