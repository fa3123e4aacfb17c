"""The reference: what each operator must compute.

``opref.hardtanh_grad(x, grad)`` and its kin evaluate in float64 and round once to the output dtype.
"""

from opref._attrs import Refused
from opref._operator import Operator
from opref._registry import get, operators

__all__ = ["Operator", "Refused", "get", "operators"]


def __getattr__(name: str) -> Operator:
    if name.startswith("_") or name == "declare" or name not in operators():
        raise AttributeError(f"module 'opref' has no attribute {name!r}")
    return get(name)


def __dir__() -> list[str]:
    return [*__all__, *operators()]
