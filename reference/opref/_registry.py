"""Finds the declarations, so that no list of operators is kept by hand."""

import functools
import importlib
import pkgutil
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType, ModuleType

from opref._families.float64 import with_float64
from opref._operator import Operator

_PACKAGE = "opref._ops"
_loading = threading.RLock()  # or each of two threads could make operators of its own


def declared_in(module: ModuleType) -> list[Operator]:
    return [value for value in vars(module).values() if isinstance(value, Operator)]


class _Declarations(Mapping[str, Operator]):
    """Asking for one operator imports only its module, which spares a short run half its time."""

    def __init__(self) -> None:
        self._declared: dict[str, Operator] = {}
        self._ready: dict[str, Operator] = {}
        self._is_whole = False

    def __getitem__(self, name: str) -> Operator:
        if name not in self._ready:
            with _loading:
                if name not in self:
                    raise KeyError(name)
                if name not in self._ready:
                    self._ready[name] = with_float64(self._declared[name])
        return self._ready[name]

    def __contains__(self, name: object) -> bool:
        if not (name in self._declared or self._is_whole) and isinstance(name, str):
            with _loading:
                likely = _likely_modules(name)
                while name not in self._declared and (module := next(likely, None)):
                    self._add(module)
                if name not in self._declared:
                    self._complete()
        return name in self._declared

    def __iter__(self) -> Iterator[str]:
        return iter(self._complete())

    def __len__(self) -> int:
        return len(self._complete())

    # A read-only view of a dict has these three as well.
    def copy(self) -> dict[str, Operator]:
        return dict(self)

    def __or__(self, other: dict[str, Operator]) -> dict[str, Operator]:
        return dict(self) | other

    def __ror__(self, other: dict[str, Operator]) -> dict[str, Operator]:
        return other | dict(self)

    def _complete(self) -> dict[str, Operator]:
        with _loading:
            if not self._is_whole:
                package = importlib.import_module(_PACKAGE)
                for module in pkgutil.walk_packages(package.__path__, f"{_PACKAGE}."):
                    self._add(module.name)
                self._declared, self._is_whole = dict(sorted(self._declared.items())), True
        return self._declared

    def _add(self, module: str) -> None:
        for op in declared_in(importlib.import_module(module)):
            if self._declared.setdefault(op.name, op) is not op:
                raise RuntimeError(f"{module} declares {op.name} a second time")


def _likely_modules(name: str) -> Iterator[str]:
    """Those whose source seems to declare it."""
    for sign in (f"\ndef {name}(", f"\n{name} = ", f'"{name}"'):
        text = sign.encode(errors="replace")
        yield from (module for module, source in _sources().items() if text in source)


@functools.cache
def _sources() -> Mapping[str, bytes]:
    root = Path(__file__).with_name("_ops")
    return {
        ".".join([_PACKAGE, *path.relative_to(root).with_suffix("").parts]): path.read_bytes()
        for path in sorted(root.rglob("[a-z]*.py"))
    }


_operators = MappingProxyType(_Declarations())


def operators() -> Mapping[str, Operator]:
    """Every bundled operator, by name."""
    return _operators


def get(name: str) -> Operator:
    """The bundled operator of that name. Raises KeyError if there is none."""
    return operators()[name]
