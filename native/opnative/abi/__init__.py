"""Any library that implements opconform.h, through ctypes.

This layer passes on what it is given, so that a library's refusals can be probed.
"""

from opnative.abi._device import NativeDevice, NativeStream
from opnative.abi._errors import (
    ERR_INTERNAL,
    ERR_INVALID,
    ERR_NO_KERNEL,
    ERR_NULL,
    NotInstalledError,
)
from opnative.abi._info import (
    AttrInfo,
    AttrType,
    OpFlag,
    OpInfo,
    StoredTensor,
    TensorFlag,
    TensorInfo,
    TensorSpec,
)
from opnative.abi._library import NativeLibrary, NativePlan, allocate_workspace, bundled_path

__all__ = [
    "ERR_INTERNAL",
    "ERR_INVALID",
    "ERR_NO_KERNEL",
    "ERR_NULL",
    "AttrInfo",
    "AttrType",
    "NativeDevice",
    "NativeLibrary",
    "NativePlan",
    "NativeStream",
    "NotInstalledError",
    "OpFlag",
    "OpInfo",
    "StoredTensor",
    "TensorFlag",
    "TensorInfo",
    "TensorSpec",
    "allocate_workspace",
    "bundled_path",
]
