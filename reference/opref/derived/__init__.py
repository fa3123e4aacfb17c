"""Operators from a few lines of plain numpy or PyTorch, with their error bounds derived."""

from opref._propagation.trace import Untraceable
from opref.derived._extending import as_returned, may_round, register_rule
from opref.derived._gradient import gradient_of
from opref.derived._plain_reference import PlainReference
from opref.derived._reference import estimates, reference

__all__ = [
    "PlainReference",
    "Untraceable",
    "as_returned",
    "estimates",
    "gradient_of",
    "may_round",
    "reference",
    "register_rule",
]
