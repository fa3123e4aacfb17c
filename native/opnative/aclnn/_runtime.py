"""The runtime and descriptor functions, and the life of a device: from aclInit to aclFinalize."""

import ctypes
import re
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

from opnative.abi._errors import LoadError, NativeError
from opnative.aclnn._installation import Installation, load

_REPEATED_INIT = 100002
_DETERMINISTIC = 0  # an aclSysParamOpt
# With the process and the time in them, no two of CANN's messages would be alike.
_STAMP = re.compile(r"\[PID: ?\d+\]|\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d[.\d]*")
_INTS = POINTER(c_int64)

# The result's type, then those of the parameters.
_RUNTIME: dict[str, tuple[Any, ...]] = {
    "aclInit": (c_int32, c_char_p),
    "aclFinalize": (c_int32,),
    "aclGetRecentErrMsg": (c_char_p,),
    "aclrtGetSocName": (c_char_p,),
    "aclrtGetDeviceCount": (c_int32, POINTER(c_uint32)),
    "aclrtSetDevice": (c_int32, c_int32),
    "aclrtResetDevice": (c_int32, c_int32),
    "aclrtCreateStream": (c_int32, POINTER(c_void_p)),
    "aclrtSynchronizeStream": (c_int32, c_void_p),
    "aclrtDestroyStream": (c_int32, c_void_p),
    "aclrtMalloc": (c_int32, POINTER(c_void_p), c_size_t, c_int32),
    "aclrtFree": (c_int32, c_void_p),
    "aclrtMemcpy": (c_int32, c_void_p, c_size_t, c_void_p, c_size_t, c_int32),
}
_ARRAYS = ("IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList")
_BASE: dict[str, tuple[Any, ...]] = {
    "aclCreateTensor": (
        c_void_p, _INTS, c_uint64, c_int32, _INTS, c_int64, c_int32, _INTS, c_uint64, c_void_p,
    ),
    "aclCreateScalar": (c_void_p, c_void_p, c_int32),
    **{f"aclCreate{kind}": (c_void_p, c_void_p, c_uint64) for kind in _ARRAYS},
    **{
        f"aclDestroy{kind}": (c_int32, c_void_p)
        for kind in ("Tensor", "Scalar", "AclOpExecutor", *_ARRAYS)
    },
}  # fmt: skip


class Runtime:
    """An initialised CANN runtime. Use it from one thread: a device is set for each thread.

    Attributes:
        c: The C functions, by name.
    """

    def __init__(self, installation: Installation) -> None:
        self.c = SimpleNamespace()
        self._runtime = self._bind(load(installation.runtime), _RUNTIME)
        self._base = self._bind(load(installation.base), _BASE)
        self.device = 0
        self._stream: c_void_p | None = None
        status = self.c.aclInit(None)
        if status and (error := self.error("aclInit", status)).status != _REPEATED_INIT:
            raise error
        self._must_finalize = not status  # otherwise it is left to whoever came first

    def _bind(self, library: ctypes.CDLL, prototypes: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
        for name, (result, *parameters) in prototypes.items():
            if not hasattr(library, name):
                raise LoadError(f"{library._name} does not export {name}")
            function = library[name]
            function.restype, function.argtypes = result, parameters
            setattr(self.c, name, function)
        return library

    def error(self, function: str, status: int) -> NativeError:
        """For the call that has just failed. Reading the text clears it."""
        words = _STAMP.sub("", _text(self.c.aclGetRecentErrMsg())).split()
        text = " ".join(words) or "failed without a message"
        return NativeError(status, text if text.startswith(function) else f"{function}: {text}")

    def check(self, function: str, *arguments: Any) -> None:
        if status := getattr(self.c, function)(*arguments):
            raise self.error(function, status)

    def device_count(self) -> int:
        self.check("aclrtGetDeviceCount", count := c_uint32())
        return count.value

    def describe(self) -> str:
        """The chip's name, and for the stand-in its kernels."""
        chip = _text(self.c.aclrtGetSocName()) or "an unknown chip"
        if not hasattr(self._base, "aclcpuKernelInfo"):
            return chip
        self._base.aclcpuKernelInfo.restype = c_char_p
        if (kernels := self._base.aclcpuKernelInfo()) is None:
            raise LoadError(self.error("aclnnInit", 0).message)
        return f"{chip}, {_text(kernels)}"

    def audit(self) -> str:
        """What the stand-in has to say of leaks and misuse since it was last asked."""
        audit = getattr(self._runtime, "aclcpuAudit", None)
        if audit is None:
            return ""
        audit.restype = c_char_p
        return _text(audit()).replace("\n", "; ")

    def stream(self) -> c_void_p:
        """Sets the device, asks for repeatable results and creates the stream when first asked."""
        if self._stream is None:
            self._ask_for_determinism("aclrtSetSysParamOpt")
            self.check("aclrtSetDevice", self.device)
            self._ask_for_determinism("aclrtCtxSetSysParamOpt")
            if status := self.c.aclrtCreateStream(stream := c_void_p()):
                error = self.error("aclrtCreateStream", status)
                self.c.aclrtResetDevice(self.device)
                raise error
            self._stream = stream
        return self._stream

    def _ask_for_determinism(self, name: str) -> None:
        """Functions read the process's option or the context's. A runtime may have neither."""
        if function := getattr(self._runtime, name, None):
            function.restype, function.argtypes = c_int32, (c_int32, c_int64)
            if function(_DETERMINISTIC, 1):
                self.c.aclGetRecentErrMsg()  # or the next failure would quote it

    def reset(self) -> None:
        """Give the stream and the device back. After a fault they are of no more use."""
        stream, self._stream = self._stream, None
        if stream is not None:
            try:
                self.check("aclrtDestroyStream", stream)
            finally:
                self.check("aclrtResetDevice", self.device)

    def close(self) -> None:
        try:
            self.reset()
        finally:
            if self._must_finalize:
                self._must_finalize = False
                self.check("aclFinalize")


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
