"""One call of an aclnn function: upload, describe, both phases, synchronize, download, release."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from opnative.abi._errors import NativeError
from opnative.abi._info import Array
from opnative.aclnn._installation import AclFunction, Unavailable
from opnative.aclnn._runtime import Runtime
from opref.dtypes import KNOWN_DTYPES, dtype_name

_CODES = {name: each.cann for name, each in KNOWN_DTYPES.items() if each.cann is not None}
_HUGE_FIRST, _TO_DEVICE, _TO_HOST = 0, 1, 2
_FORMATS = {
    "NCHW": 0,
    "NHWC": 1,
    "ND": 2,
    "HWCN": 16,
    "NDHWC": 27,
    "NCDHW": 30,
    "NC": 35,
    "NCL": 47,
}
_NUMBERS: dict[str, Any] = {
    **{f"{u}int{n}_t": getattr(ctypes, f"c_{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "aclDataType": c_int32,
}
_ARRAYS: dict[str, Any] = {
    "IntArray": c_int64,
    "FloatArray": ctypes.c_float,
    "BoolArray": ctypes.c_bool,
}
_DESCRIPTORS = {
    f"acl{kind}*": kind for kind in ("Tensor", "Scalar", "TensorList", "ScalarList", *_ARRAYS)
}
_CTYPES = _NUMBERS | dict.fromkeys(_DESCRIPTORS, c_void_p) | {"char*": ctypes.c_char_p}


class AclMemory(NamedTuple):
    """Host bytes that are mirrored on the device. What the library sees starts at `start`."""

    raw: Array
    start: int


class AclTensor(NamedTuple):
    """A view of `memory`. Strides and offset count elements, and none is negative."""

    memory: AclMemory
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage: tuple[int, ...]
    format: str = "ND"


def invoke(
    runtime: Runtime,
    function: AclFunction,
    arguments: Sequence[Any],
    workspace: Callable[[int], AclMemory],
) -> None:
    """Make the call, and copy every `AclMemory` back, whole. A refusal then raises `NativeError`.

    An argument is a `AclTensor`, a 0-d array for an aclScalar, a sequence for an array or a list, a
    dtype's name, a string, a number, or None for NULL. One that does not fit raises `Unavailable`.
    """
    with repeating(runtime, function, arguments, workspace) as once:
        once()


@contextlib.contextmanager
def repeating(
    runtime: Runtime,
    function: AclFunction,
    arguments: Sequence[Any],
    workspace: Callable[[int], AclMemory],
    renewed: Sequence[AclMemory] = (),
) -> Iterator[Callable[[], float]]:
    """As `invoke`, but gives a function that makes the call again and again on one upload.

    That first uploads `renewed`, and returns the seconds of the second phase and the wait for it.
    """
    first, second = _phases(function)
    stream, call = runtime.stream(), _Call(runtime)

    def once() -> float:
        for memory in renewed:
            call.upload(memory, again=True)
        if status := first(*values, size := c_uint64(), executor := c_void_p()):
            raise runtime.error(f"{function.name}GetWorkspaceSize", status)
        try:
            scratch = call.upload(workspace(size.value)) if size.value else None
        except Exception:
            runtime.c.aclDestroyAclOpExecutor(executor)
            raise
        started = time.perf_counter()
        call.run(function.name, second(scratch, size, executor, stream))
        return time.perf_counter() - started

    try:
        values = []
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            try:
                values.append(call.marshal(parameter.type, argument))
            except (TypeError, ValueError, KeyError):
                cause = f"{function.name} cannot take {argument!r:.60} as {parameter}"
                raise Unavailable(cause) from None
        yield once
        call.download()
    except Exception:
        for step in (call.download, call.release):  # a refusal may have damaged memory too
            with contextlib.suppress(NativeError):  # the first failure is the one to tell
                step()
        raise
    call.release()


@functools.cache
def _phases(function: AclFunction) -> tuple[Any, Any]:
    for parameter in function.parameters:
        if parameter.type not in _CTYPES:
            raise Unavailable(f"{function.name} takes `{parameter}`, a type that cannot be passed")
    first = function.library[f"{function.name}GetWorkspaceSize"]
    second = function.library[function.name]
    own = [_CTYPES[parameter.type] for parameter in function.parameters]
    first.argtypes = [*own, POINTER(c_uint64), POINTER(c_void_p)]
    second.argtypes = [c_void_p, c_uint64, c_void_p, c_void_p]
    first.restype = second.restype = c_int32
    return first, second


class _Call:
    """What a call holds on the device."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._mirrors: dict[int, tuple[Array, int]] = {}  # by the host's address
        self._uploaded: list[int] = []
        self._descriptors: dict[int, str] = {}
        self._faulted = False

    def upload(self, memory: AclMemory, *, again: bool = False) -> int:
        """The device address of `memory.start`. Tensors that share memory share it there too."""
        host, size = memory.raw.ctypes.data, memory.raw.nbytes
        if host not in self._mirrors:
            self._runtime.check("aclrtMalloc", device := c_void_p(), size, _HUGE_FIRST)
            self._mirrors[host] = memory.raw, device.value or 0
            self._runtime.check("aclrtMemcpy", device, size, host, size, _TO_DEVICE)
            self._uploaded.append(host)
        elif again:
            self._runtime.check("aclrtMemcpy", self._mirrors[host][1], size, host, size, _TO_DEVICE)
        return self._mirrors[host][1] + memory.start

    def marshal(self, c_type: str, value: Any) -> Any:
        if c_type in _NUMBERS:
            named = c_type == "aclDataType" and isinstance(value, str)
            return _number(_NUMBERS[c_type], _CODES[value] if named else value)
        if value is None:
            return None
        if c_type == "char*":
            return str.encode(value)
        return self._describe(_DESCRIPTORS[c_type], value)

    def run(self, name: str, status: int) -> None:
        """Wait for the second phase, which may have queued some work even if it failed."""
        refusal = self._runtime.error(name, status) if status else None
        try:
            self._runtime.check("aclrtSynchronizeStream", self._runtime.stream())
        except NativeError as fault:
            self._faulted = True
            raise refusal or fault from None
        if refusal:
            raise refusal

    def download(self) -> None:
        for host in () if self._faulted else self._uploaded:
            raw, device = self._mirrors[host]
            self._runtime.check("aclrtMemcpy", host, raw.nbytes, device, raw.nbytes, _TO_HOST)

    def release(self) -> None:
        """Descriptors, then memory. One failure does not keep the rest from being released."""
        steps = [(f"aclDestroy{kind}", handle) for handle, kind in self._descriptors.items()]
        steps += [("aclrtFree", device) for _, device in self._mirrors.values()]
        failures = [
            self._runtime.error(name, status)
            for name, handle in steps
            if (status := getattr(self._runtime.c, name)(handle))
        ]
        if self._faulted:
            self._runtime.reset()
        if failures:
            raise failures[0]

    def _describe(self, kind: str, value: Any) -> int:
        if kind == "Tensor":
            shape, storage = _ints(value.shape), _ints(value.storage)
            view = (shape, len(shape), _CODES[value.dtype], _ints(value.strides), value.offset)
            stored = (_FORMATS[value.format], storage, len(storage), self.upload(value.memory))
            return self._create(kind, *view, *stored)
        if kind == "Scalar":
            return self._create(kind, value.tobytes(), _CODES[dtype_name(value.dtype)])
        if item := _ARRAYS.get(kind):
            items = [_number(item, each) for each in value]
            return self._create(kind, (item * len(items))(*items), len(items))
        members = [self.marshal(f"acl{kind.removesuffix('List')}*", each) for each in value]
        handle = self._create(kind, (c_void_p * len(members))(*members), len(members))
        for member in filter(None, members):  # the list has taken them over
            del self._descriptors[member]
        return handle

    def _create(self, kind: str, *arguments: Any) -> int:
        handle: int | None = getattr(self._runtime.c, f"aclCreate{kind}")(*arguments)
        if not handle:
            raise self._runtime.error(f"aclCreate{kind}", -1)
        self._descriptors[handle] = kind
        return handle


def _ints(values: Sequence[int]) -> Any:
    return (c_int64 * len(values))(*values)


def _number(c_type: Any, value: Any) -> Any:
    """ctypes would wrap an integer that does not fit, and take any object for a bool."""
    if c_type in (ctypes.c_float, ctypes.c_double):
        return c_type(value).value
    if not isinstance(value, int | np.integer) or c_type(value).value != value:
        raise ValueError
    return value
