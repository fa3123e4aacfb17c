"""Moved to `opnative.mxnet`."""

from opnative.mxnet import MXNetLibrary, installed_mxnet

__all__ = ["MXNetLibrary", "installed_mxnet"]
