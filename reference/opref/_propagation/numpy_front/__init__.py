"""Arrays that carry enclosures through numpy's own functions."""

from opref._propagation.numpy_front import composed, contractions, elementwise, moving, reductions
from opref._propagation.numpy_front.array import RULES, TracedArray, traced
from opref._propagation.numpy_front.creation import intercepting_creation

__all__ = [
    "RULES",
    "TracedArray",
    "composed",
    "contractions",
    "elementwise",
    "intercepting_creation",
    "moving",
    "reductions",
    "traced",
]
