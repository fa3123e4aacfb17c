"""Error bounds: which results a contract admits for an output."""

from opref.bounds._estimate import Estimate, compute_type, limits, margin, rejected

__all__ = ["Estimate", "compute_type", "limits", "margin", "rejected"]
