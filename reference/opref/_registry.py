"""Finds the declarations, so that no list of operators is kept by hand."""

import functools
import importlib
import pkgutil
import threading
from collections.abc import Mapping
from types import MappingProxyType, ModuleType

from opref._families.float64 import with_float64
from opref._operator import Operator

_loading = threading.RLock()


def declared_in(module: ModuleType) -> list[Operator]:
    return [value for value in vars(module).values() if isinstance(value, Operator)]


@functools.cache
def operators() -> Mapping[str, Operator]:
    """Every bundled operator, by name."""
    with _loading:  # a cache alone would let each of two threads make operators of its own
        return _loaded()


@functools.cache
def _loaded() -> Mapping[str, Operator]:
    found: dict[str, Operator] = {}
    package = importlib.import_module("opref._ops")
    for module in pkgutil.walk_packages(package.__path__, "opref._ops."):
        for op in declared_in(importlib.import_module(module.name)):
            if found.setdefault(op.name, op) is not op:
                raise RuntimeError(f"{module.name} declares {op.name} a second time")
    return MappingProxyType({name: with_float64(found[name]) for name in sorted(found)})


def get(name: str) -> Operator:
    """The bundled operator of that name. Raises KeyError if there is none."""
    return operators()[name]
