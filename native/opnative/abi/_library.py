"""Loads a library of the C ABI, and plans and runs its calls."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from opnative.abi import _cstructs as c
from opnative.abi import _marshal
from opnative.abi._errors import ERR_INTERNAL, LoadError, NativeError, NotInstalledError
from opnative.abi._info import Array, OpInfo, TensorSpec


def installed_path(relative: str) -> Path:
    """A file that is compiled. An editable install keeps it apart from the sources."""
    for folder in sys.modules["opnative"].__path__:
        if (path := Path(folder, relative)).exists():
            return path
    raise NotInstalledError(
        "the bundled kernels are not installed. To get them, run `pip install .` in opconform's "
        "checkout with a C++17 compiler on the PATH, which takes a few minutes"
    )


def include_path() -> Path:
    """The header needs no build: a wheel carries it, and a checkout has it beside the package."""
    package = Path(__file__).resolve().parents[1]
    in_checkout = package.parent / "include"
    return in_checkout if (in_checkout / "opconform.h").is_file() else package / "include"


def bundled_path() -> Path:
    """The library of the bundled kernels. Raises `NotInstalledError` if it was not compiled."""
    return installed_path("lib/libopconform.so")


def open_shared(path: str | os.PathLike[str]) -> ctypes.CDLL:
    if not Path(path).is_file():
        raise LoadError(f"{path}: no such file")
    try:
        return ctypes.CDLL(str(Path(path).absolute()))
    except OSError as error:
        reason = str(error).removeprefix(f"{Path(path).absolute()}: ")
        raise LoadError(f"{path}: cannot be loaded: {reason}") from None


def allocate_workspace(size: int) -> Array | None:
    """So many bytes, aligned as the C ABI promises; None for none."""
    if not size:
        return None
    raw = np.empty(size + c.WORKSPACE_ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % c.WORKSPACE_ALIGNMENT :][:size]


class NativeLibrary:
    """A shared library that implements opconform.h."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.dll = open_shared(path)
        # Another version may have other functions, so it is named before any that is missing.
        if hasattr(self.dll, "opc_abi_version"):
            version = self.dll.opc_abi_version()
            if version != c.ABI_VERSION:
                raise LoadError(f"{path}: has ABI version {version}; {c.ABI_VERSION} is needed")
        if missing := [name for name in c.PROTOTYPES if not hasattr(self.dll, name)]:
            raise LoadError(f"{path}: does not export {', '.join(missing)} (see opconform.h)")
        for name, (result, *arguments) in c.PROTOTYPES.items():
            function = getattr(self.dll, name)
            function.restype, function.argtypes = result, arguments
        self.operators: Mapping[str, OpInfo] = MappingProxyType(self._read_operators())

    def _read_operators(self) -> dict[str, OpInfo]:
        operators: dict[str, OpInfo] = {}
        for index in range(self.dll.opc_op_count()):
            try:
                info = _marshal.read_op_info(index, self.dll.opc_op_info(index).contents)
            except (ValueError, TypeError) as error:
                raise LoadError(f"{self.path}: operator {index} is malformed: {error}") from None
            if operators.setdefault(info.name, info) is not info:
                raise LoadError(f"{self.path}: lists {info.name!r} twice")
        return operators

    def runtime_info(self) -> str:
        """The library's line on how it runs here; empty if it has none."""
        if not hasattr(self.dll, "opc_runtime_info"):
            return ""
        self.dll.opc_runtime_info.restype = ctypes.c_char_p
        return _marshal.text(self.dll.opc_runtime_info())

    def error(self, status: int) -> NativeError:
        """The exception for this thread's last call, which returned `status`."""
        return NativeError(status, _marshal.text(self.dll.opc_last_error()))

    def plan(
        self,
        info: OpInfo,
        inputs: Sequence[Array | TensorSpec | None],
        outputs: Sequence[Array | TensorSpec | None],
        attrs: Mapping[str, Any],
    ) -> NativePlan:
        """Plans a call on flat sequences of tensors, in which None is a NULL pointer."""
        call = _marshal.pack_call(info, _pack(inputs), _pack(outputs), attrs)
        return NativePlan(self, call, (*inputs, *outputs))

    def infer(
        self,
        info: OpInfo,
        inputs: Sequence[Array | TensorSpec | None],
        num_outputs: int,
        attrs: Mapping[str, Any],
    ) -> list[TensorSpec]:
        """The shape and dtype of each output. Only const inputs need data."""
        outputs = [_marshal.tensor_to_infer() for _ in range(num_outputs)]
        NativePlan(self, _marshal.pack_call(info, _pack(inputs), outputs, attrs)).close()
        if not all(0 <= tensor.ndim <= c.MAX_RANK for tensor in outputs):
            raise NativeError(ERR_INTERNAL, f"{info.name}: opc_plan left an output uninferred")
        return [_marshal.spec_of(tensor) for tensor in outputs]


def _pack(values: Sequence[Array | TensorSpec | None]) -> list[c.CTensor | None]:
    return [None if value is None else _marshal.pack_tensor(value) for value in values]


class NativePlan:
    """A planned call. It keeps `arrays` alive, and frees its executor when closed or dropped."""

    def __init__(
        self, library: NativeLibrary, call: c.CCall, arrays: Sequence[object] = ()
    ) -> None:
        self.library, self.call, self._arrays = library, call, arrays
        self.executor = ctypes.c_void_p()
        size = ctypes.c_uint64()
        if status := library.dll.opc_plan(call, size, self.executor):
            raise library.error(status)
        self.workspace_size = size.value
        self._release = weakref.finalize(self, library.dll.opc_release, self.executor)
        self._release.atexit = False  # a daemon thread may still be running the plan

    def run(self, workspace: Array | None) -> None:
        """Runs the call with exactly this workspace; None is a NULL pointer."""
        self.bound(workspace)()

    def bound(self, workspace: Array | None) -> Callable[[], None]:
        """`run` with nothing left to work out. The caller keeps the workspace alive."""
        address, size = (0, 0) if workspace is None else (workspace.ctypes.data, workspace.nbytes)
        opc_run = self.library.dll.opc_run

        def run() -> None:
            if not self._release.alive:
                raise ValueError("the plan is closed")
            if status := opc_run(self.executor, self.call, address, size):
                raise self.library.error(status)

        return run

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
