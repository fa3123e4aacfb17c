"""The reference: what each operator must compute.

``opref.hardtanh_grad(x, grad)`` and its kin evaluate in float64 and round once to the output dtype.
"""

import copyreg as _copyreg

from opref._operator import Operator
from opref._pickling import reduced as _reduced
from opref._registry import get, operators
from opref.spec import Refused

__all__ = ["Operator", "Refused", "get", "operators"]

_copyreg.pickle(Operator, _reduced)
_MODULES = ("bounds", "declare", "derived", "dimensions", "dtypes", "spec")


def __getattr__(name: str) -> Operator:
    if name.startswith("_") or name in _MODULES or name not in operators():
        raise AttributeError(f"module 'opref' has no attribute {name!r}")
    return get(name)


def __dir__() -> list[str]:
    return [*__all__, *operators()]
