"""Loads a library of either ABI and generates its namespaces."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from opnative._api.namespaces import Namespace, Namespaces
from opnative._call.binding import Binding
from opnative._call.mxnet_binding import MXNetBinding
from opnative._call.native_binding import NativeBinding
from opnative._call.schema import OpDescription, identifier, place
from opnative.abi._library import NativeLibrary, bundled_path, open_shared
from opnative.mxnet import MXNetLibrary


class _Descriptions(Mapping[str, OpDescription]):
    def __init__(self, library: Library) -> None:
        self._library = library

    def __getitem__(self, name: str) -> OpDescription:
        return self._library._binding(name).op

    def __iter__(self) -> Iterator[str]:
        return iter(self._library._places)

    def __len__(self) -> int:
        return len(self._library._places)


class Library:
    """A loaded library and the functions generated from it. `load` makes one.

    Attributes
    ----------
    nd : module
        The functions that run at once, on arrays.
    sym : module
        The functions that build a graph.
    contrib : module
        Holds ``ndarray`` and ``symbol``, the old names of ``nd.contrib`` and ``sym.contrib``.
    operators : mapping of str to OpDescription
        Each operator, by the library's name for it.
    abi : {'opconform', 'mxnet'}
        The C interface that it implements.
    path : pathlib.Path
        The file that it was loaded from.
    """

    __module__ = "opnative"

    def __init__(self, path: str | os.PathLike[str], package: str) -> None:
        self.path = Path(path)
        self._origin = self.path.absolute(), package
        self.abi: Literal["opconform", "mxnet"]
        self._bind: Callable[[str, str, str], Binding]
        if hasattr(open_shared(path), "MXListAllOpNames"):
            mxnet = MXNetLibrary(path)
            self.abi, self._bind = "mxnet", functools.partial(MXNetBinding, mxnet)
            self._places = place(mxnet.names)
        else:
            native = NativeLibrary(path)
            self.abi, self._bind = "opconform", functools.partial(NativeBinding, native)
            self._places = place(native.operators)
        self._bindings: dict[str, Binding] = {}
        self.operators: Mapping[str, OpDescription] = _Descriptions(self)
        self._modules = {k: v.module for k, v in Namespaces(self, package).tree.items()}
        self.nd, self.sym = self._modules["nd"], self._modules["sym"]
        self.contrib = self._modules["contrib"]

    def __repr__(self) -> str:
        return f"<Library {self.path}: {len(self.operators)} operators>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The bundled library need not lie at the same path where the pickle is loaded.
        return (bundled, ()) if self is _packages.get("opnative") else (_reloaded, self._origin)

    def _binding(self, name: str) -> Binding:
        if name not in self._bindings:
            binding = self._bind(name, *self._places[name])
            binding.owner = self
            self._bindings.setdefault(name, binding)
        return self._bindings[name]

    def _binding_or_bundled(self, name: str) -> Binding:
        return (self if name in self._places else bundled())._binding(name)

    def _register(self, package: ModuleType) -> None:
        sys.modules.update({module.__name__: module for module in self._modules.values()})
        vars(package).update(nd=self.nd, sym=self.sym, contrib=self.contrib)


_lock = threading.Lock()
_packages: dict[str, Library] = {}


def bundled() -> Library:
    """The library that comes with the package, whose namespaces are `opnative.nd` and its kin."""
    with _lock:
        if "opnative" not in _packages:
            _packages["opnative"] = Library(bundled_path(), "opnative")
            _packages["opnative"]._register(sys.modules["opnative"])
    return _packages["opnative"]


def _reloaded(path: Path, package: str) -> Library:
    """For pickle. It takes no name in `sys.modules` that the program has not given away itself."""
    known = _packages.get(package)
    return known if known and known._origin == (path, package) else Library(path, package)


def load(path: str | os.PathLike[str] | None = None, *, package: str | None = None) -> Library:
    """Generates `nd` and `sym` for a library that implements opconform.h, or for libmxnet.so.

    Parameters
    ----------
    path : path, optional
        The shared library. The default is the bundled one.
    package : str, optional
        Makes the namespaces importable as ``<package>.nd`` and so on, as Sphinx and pickle need.

    Raises
    ------
    LoadError
        If the file is missing, is no such library, or has another ABI version.
    """
    if package is None:
        return bundled() if path is None else Library(path, identifier(Path(path).stem))
    if not package.isidentifier():
        raise ValueError(f"{package!r} is not the name of a top-level package")
    path = Path(path or bundled_path())
    with _lock:
        if package in _packages and _packages[package].path.resolve() == path.resolve():
            return _packages[package]
        if package in sys.modules:
            raise ValueError(f"a module named {package!r} is already imported")
        library = _packages[package] = Library(path, package)
        sys.modules[package] = Namespace(package, f"The operators of {path.name}.").module
        library._register(sys.modules[package])
    return library
