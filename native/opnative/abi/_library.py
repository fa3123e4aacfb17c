"""Loads a library of the C ABI, and plans and runs its calls."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self, TypeAlias

import numpy as np

from opnative.abi import _cstructs as c
from opnative.abi import _marshal
from opnative.abi._context import empty_context, pack_context
from opnative.abi._device import NativeDevice, NativeStream
from opnative.abi._dtypes import is_packed
from opnative.abi._errors import (
    ERR_INTERNAL,
    ERR_NO_KERNEL,
    LoadError,
    NativeError,
    NotInstalledError,
)
from opnative.abi._info import Array, OpInfo, StoredTensor, TensorSpec

_Tensor: TypeAlias = Array | TensorSpec | StoredTensor | None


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
    """A shared library that implements opconform.h.

    Attributes:
        abi_version: The newest version that it has.
        device: None if its kernels run on the caller's memory.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.dll = open_shared(path)
        # Another version may have other functions, so it is named before any that is missing.
        if hasattr(self.dll, "opc_abi_version"):
            version = self.dll.opc_abi_version()
            if version != c.ABI_VERSION:
                raise LoadError(
                    f"{path}: has ABI version {version}; {c.ABI_VERSION} is needed from "
                    "opc_abi_version. A later version goes in opc_library_info (see opconform.h)"
                )
        is_second = any(hasattr(self.dll, name) for name in c.PROTOTYPES_2)
        prototypes = c.PROTOTYPES | (c.PROTOTYPES_2 if is_second else c.PROTOTYPES_1)
        prototypes |= {name: p for name, p in c.PROTOTYPES_1.items() if hasattr(self.dll, name)}
        if missing := [name for name in prototypes if not hasattr(self.dll, name)]:
            raise LoadError(f"{path}: does not export {', '.join(missing)} (see opconform.h)")
        for name, (result, *arguments) in prototypes.items():
            function = getattr(self.dll, name)
            function.restype, function.argtypes = result, arguments
        self.abi_version, self.device = self._read_library_info() if is_second else (1, None)
        self.operators: Mapping[str, OpInfo] = MappingProxyType(self._read_operators())

    def _read_library_info(self) -> tuple[int, NativeDevice | None]:
        address = self.dll.opc_library_info()
        info = c.read_struct(c.CLibraryInfo, address) if address else c.CLibraryInfo()
        if info.abi_version < 2:
            raise LoadError(f"{self.path}: opc_library_info must set struct_size and abi_version")
        if not info.device:
            return info.abi_version, None
        table = c.read_struct(c.CDevice, info.device)
        if missing := [name for name, *_ in table._fields_ if not getattr(table, name)]:
            raise LoadError(f"{self.path}: its OpcDevice lacks {', '.join(missing)}")
        return info.abi_version, NativeDevice(table, self.error)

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
        inputs: Sequence[_Tensor],
        outputs: Sequence[_Tensor],
        attrs: Mapping[str, Any],
        *,
        input_lengths: Sequence[int] | None = None,
        output_lengths: Sequence[int] | None = None,
        stream: NativeStream | None = None,
    ) -> NativePlan:
        """Plans a call on flat sequences of tensors, in which None is a NULL pointer.

        The keywords need version 2. On a `stream`, the call works on the device's copies of its
        arrays, but on the const inputs themselves.
        """
        for x in (*inputs, *outputs):
            if isinstance(x, np.ndarray) and is_packed(x.dtype):
                raise TypeError(f"pack an array of {x.dtype}, and pass it as a StoredTensor")
        for lengths, described in ((input_lengths, info.inputs), (output_lengths, info.outputs)):
            if lengths is not None and len(lengths) != len(described):
                raise ValueError(f"{info.name} needs {len(described)} lengths, not {len(lengths)}")
        packed_in, packed_out = _pack(inputs), _pack(outputs)
        context = pack_context(inputs, outputs, input_lengths, output_lengths)
        if stream:
            context = context or empty_context()
            context.device_type, context.device_id = stream.device_type, stream.device_id
            context.stream = stream.handle
            consts = _marshal.const_slots(info, len(inputs), input_lengths)
            for slot, tensor in enumerate((*packed_in, *packed_out)):
                if tensor and slot not in consts:
                    _move(tensor, stream)
        call = _marshal.pack_call(info, packed_in, packed_out, attrs)
        return NativePlan(self, call, (*inputs, *outputs), context, stream)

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


def _pack(values: Sequence[_Tensor]) -> list[c.CTensor | None]:
    return [None if value is None else _marshal.pack_tensor(value) for value in values]


def _move(tensor: c.CTensor, stream: NativeStream) -> None:
    tensor.device_type, tensor.device_id = stream.device_type, stream.device_id
    if tensor.data and all(tensor.shape[: tensor.ndim]):
        tensor.data = stream.on_device(tensor.data + tensor.byte_offset) - tensor.byte_offset
    else:
        tensor.data, tensor.byte_offset = None, 0


class NativePlan:
    """A planned call. It keeps `arrays` alive, and frees its executor when closed or dropped."""

    def __init__(
        self,
        library: NativeLibrary,
        call: c.CCall,
        arrays: Sequence[object] = (),
        context: c.CContext | None = None,
        stream: NativeStream | None = None,
    ) -> None:
        self.library, self.call, self.context = library, call, context
        self._arrays, self._stream = arrays, stream
        self.executor = ctypes.c_void_p()
        size = ctypes.c_uint64()
        if library.abi_version > 1:
            status = library.dll.opc_plan2(call, context, size, self.executor)
        elif context:
            raise NativeError(ERR_NO_KERNEL, "the call needs version 2 of the C ABI")
        else:
            status = library.dll.opc_plan(call, size, self.executor)
        if status:
            raise library.error(status)
        self.workspace_size = size.value
        self._release = weakref.finalize(self, library.dll.opc_release, self.executor)
        self._release.atexit = False  # a daemon thread may still be running the plan

    def run(self, workspace: Array | None) -> None:
        """Runs the call with exactly this workspace; None is a NULL pointer.

        On a stream it may only queue the work, and the workspace must have been uploaded.
        """
        self.bound(workspace)()

    def bound(self, workspace: Array | None) -> Callable[[], None]:
        """`run` with nothing left to work out. The caller keeps the workspace alive."""
        address, size = (0, 0) if workspace is None else (workspace.ctypes.data, workspace.nbytes)
        if self._stream and size:
            address = self._stream.on_device(address)
        is_second, dll = self.library.abi_version > 1, self.library.dll
        opc_run = dll.opc_run2 if is_second else dll.opc_run
        arguments = self.executor, self.call, *([self.context] if is_second else []), address, size

        def run() -> None:
            if not self._release.alive:
                raise ValueError("the plan is closed")
            if status := opc_run(*arguments):
                raise self.library.error(status)

        return run

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
