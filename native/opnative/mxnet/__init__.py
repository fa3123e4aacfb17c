"""The C API of MXNet 1.x, through ctypes. It never imports the `mxnet` package."""

from opnative.mxnet._library import MXNetLibrary, installed_mxnet

__all__ = ["MXNetLibrary", "installed_mxnet"]
