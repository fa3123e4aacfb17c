"""A thin layer over the C API of MXNet 1.x."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opnative.abi._dtypes import records
from opnative.abi._errors import LoadError, NativeError
from opnative.abi._info import Array
from opnative.abi._library import open_shared
from opnative.abi._marshal import text
from opnative.mxnet._spelling import NUMPY_PREFIXES, spell

_CPU = 1


def installed_mxnet() -> Path:
    """The libmxnet.so of the installed wheel."""
    spec = importlib.util.find_spec("mxnet")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "libmxnet.so")).exists():
            return path
    raise LoadError("libmxnet.so is missing: run `pip install --no-deps mxnet==1.9.1`")


@functools.cache
def dtypes_by_code() -> Mapping[int, np.dtype[Any]]:
    return {r.mxnet: r.numpy for r in records().values() if r.mxnet is not None}


def dtype_code(dtype: np.dtype[Any]) -> int:
    for code, known in dtypes_by_code().items():
        if known == dtype.newbyteorder("="):
            return code
    raise TypeError(f"MXNet has no dtype {dtype}")


def strings(values: Sequence[str]) -> Any:
    if any("\0" in value for value in values):
        raise ValueError("text for MXNet cannot hold a NUL character")
    return (c_char_p * len(values))(*(value.encode() for value in values))


def parameter_lists(params: Mapping[str, Any]) -> tuple[int, Any, Any]:
    return len(params), strings(list(params)), strings([spell(v) for v in params.values()])


class MXNetOp(NamedTuple):
    """`real_name` resolves an alias. Each argument is a name, a type string and a description."""

    real_name: str
    description: str
    arguments: list[tuple[str, str, str]]
    count_parameter: str


class MXNetLibrary:
    """A loaded libmxnet.so."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.dll = open_shared(path)
        for name in ("MXListAllOpNames", "MXImperativeInvokeEx", "MXSetIsNumpyShape"):
            if not hasattr(self.dll, name):
                raise LoadError(f"{path}: does not export {name}; MXNet 1.6 to 1.9 is needed")
        self.dll.MXGetLastError.restype = c_char_p
        self.names = self.list_names("MXListAllOpNames")  # old-style operators need this first

    def check(self, function: str, *arguments: Any) -> None:
        if status := getattr(self.dll, function)(*arguments):
            raise NativeError(status, _message(text(self.dll.MXGetLastError())))

    def list_names(self, function: str, *arguments: Any) -> list[str]:
        count, names = c_uint(), POINTER(c_char_p)()
        self.check(function, *arguments, byref(count), byref(names))
        return [text(names[i]) for i in range(count.value)]

    def version(self) -> str:
        number = c_int()
        self.check("MXGetVersion", byref(number))
        return f"{number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}"

    def handle(self, name: str) -> c_void_p:
        handle = c_void_p()
        self.check("NNGetOpHandle", name.encode(), byref(handle))
        return handle

    def describe(self, name: str) -> MXNetOp:
        real, description, counter, result = (c_char_p() for _ in range(4))
        count, columns = c_uint(), [POINTER(c_char_p)() for _ in range(3)]
        fields = real, description, count, *columns, counter, result
        self.check("MXSymbolGetAtomicSymbolInfo", self.handle(name), *map(byref, fields))
        names, kinds, notes = ([text(column[i]) for i in range(count.value)] for column in columns)
        arguments = list(zip(names, kinds, notes, strict=True))
        return MXNetOp(text(real.value), text(description.value), arguments, text(counter.value))

    @contextlib.contextmanager
    def shape_mode(self, name: str, shapes: Sequence[tuple[int, ...]]) -> Iterator[bool]:
        """numpy's meaning of shapes where the call needs it; else 0 means "unknown" to MXNet."""
        needed = name.startswith(NUMPY_PREFIXES) or any(not s or 0 in s for s in shapes)
        previous = c_int()
        self.check("MXSetIsNumpyShape", int(needed), byref(previous))
        try:
            yield needed
        finally:
            self.check("MXSetIsNumpyShape", previous, byref(c_int()))

    def invoke(
        self,
        name: str,
        inputs: Sequence[Array],
        params: Mapping[str, Any],
        out: Sequence[Array] | None = None,
    ) -> list[Array]:
        """Runs an operator and returns its outputs, which are `out` if that is given.

        MXNet works on copies, because oneDNN may reorder an input where it lies. Whatever the
        operator changed in an input, declared or not, is copied back to it.
        """
        arrays = {id(x): x for x in (*inputs, *(out or ()))}  # one handle for `out=weight`
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.shape_mode(name, [x.shape for x in arrays.values()]))
            handles = {key: self._upload(x, stack) for key, x in arrays.items()}
            created = self._launcher(name, inputs, params, out, handles)()
            for handle in created:
                stack.callback(self.dll.MXNDArrayFree, handle)
            outputs = [self._download(handle) for handle in created]
            after = {key: self._download(handle) for key, handle in handles.items()}
        changed = [x for x in inputs if not _same(x, after[id(x)])]
        for x in (*changed, *(out or ())):
            if not x.flags.writeable:
                raise ValueError(f"{name} writes to an array that is read-only")
            x[...] = after[id(x)]
        return list(out) if out else outputs

    @contextlib.contextmanager
    def repeating(
        self,
        name: str,
        inputs: Sequence[Array],
        params: Mapping[str, Any],
        out: Sequence[Array] | None = None,
        renewed: Sequence[Array] = (),
    ) -> Iterator[Callable[[], float]]:
        """Gives a function that runs an operator on one upload, and returns the seconds it took.

        That first uploads the `renewed` among the inputs. Nothing is copied back.
        """
        arrays = {id(x): x for x in (*inputs, *(out or ()))}
        shapes = [x.shape for x in arrays.values()]

        def once() -> float:
            with self.shape_mode(name, shapes):
                for array in renewed:
                    self._fill(handles[id(array)], array)
                started = time.perf_counter()
                created = launch()
                self.check("MXNDArrayWaitAll")
                seconds = time.perf_counter() - started
            for handle in created:
                self.dll.MXNDArrayFree(handle)
            return seconds

        with contextlib.ExitStack() as stack:
            with self.shape_mode(name, shapes):
                handles = {key: self._upload(x, stack) for key, x in arrays.items()}
            launch = self._launcher(name, inputs, params, out, handles)
            yield once

    def _launcher(
        self,
        name: str,
        inputs: Sequence[Array],
        params: Mapping[str, Any],
        out: Sequence[Array] | None,
        handles: Mapping[int, c_void_p],
    ) -> Callable[[], list[c_void_p]]:
        """A function that starts the operator, and gives the outputs that MXNet has created."""
        given = (c_void_p * len(inputs))(*(handles[id(x)] for x in inputs))
        targets = (c_void_p * len(out or ()))(*(handles[id(x)] for x in out or ()))
        operator, parameters = self.handle(name), parameter_lists(params)

        def launch() -> list[c_void_p]:
            count = c_int(len(targets))
            results = ctypes.cast(targets if out else 0, POINTER(c_void_p))
            self.check(
                "MXImperativeInvokeEx", operator, len(inputs), given, byref(count),
                byref(results), *parameters, byref(POINTER(c_int)()),
            )  # fmt: skip
            return [] if out else [c_void_p(results[i]) for i in range(count.value)]

        return launch

    def _upload(self, array: Array, stack: contextlib.ExitStack) -> c_void_p:
        code, handle = dtype_code(array.dtype), c_void_p()
        if max((array.size, *array.shape)) >= 2**31:
            raise ValueError(f"MXNet cannot hold a tensor of shape {array.shape}")
        shape = (c_uint * array.ndim)(*array.shape)
        self.check("MXNDArrayCreateEx", shape, array.ndim, _CPU, 0, 0, code, byref(handle))
        stack.callback(self.dll.MXNDArrayFree, handle)
        self._fill(handle, array)
        return handle

    def _fill(self, handle: c_void_p, array: Array) -> None:
        if array.size:
            dense = np.ascontiguousarray(array, dtypes_by_code()[dtype_code(array.dtype)])
            source = c_void_p(dense.ctypes.data)
            self.check("MXNDArraySyncCopyFromCPU", handle, source, c_size_t(dense.size))

    def _download(self, handle: c_void_p) -> Array:
        self.check("MXNDArrayWaitToRead", handle)  # errors of the asynchronous run surface here
        ndim, dims, code = c_int(), POINTER(c_int)(), c_int()
        self.check("MXNDArrayGetShapeEx", handle, byref(ndim), byref(dims))
        shape = [dims[i] for i in range(ndim.value)]
        self.check("MXNDArrayGetDType", handle, byref(code))
        if code.value not in dtypes_by_code():
            raise TypeError(f"MXNet returned a tensor of dtype code {code.value}")
        array = np.empty(shape, dtypes_by_code()[code.value])
        if array.size:
            target = c_void_p(array.ctypes.data)
            self.check("MXNDArraySyncCopyToCPU", handle, target, c_size_t(array.size))
        return array


def _same(before: Array, after: Array) -> bool:
    return before.astype(after.dtype, copy=False).tobytes() == after.tobytes()


def _message(raw: str) -> str:
    """MXNet's error text without the C++ stack trace."""
    lines = raw.split("Stack trace:")[0].strip().splitlines()
    trace = ("Traceback (most recent call last)", "  File ", "  [bt]")
    kept = "\n".join(
        line for line in lines if not line.removeprefix("MXNetError: ").startswith(trace)
    )
    return kept.removeprefix("MXNetError: ")
