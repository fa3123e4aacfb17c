"""Error bounds: which results a contract admits for an output."""

from opref.bounds._cube_math import cube_math
from opref.bounds._estimate import Estimate, compute_type, limits, margin, rejected
from opref.bounds._precision import computing_in

__all__ = ["Estimate", "compute_type", "computing_in", "cube_math", "limits", "margin", "rejected"]
