"""Moved to `opnative.abi`."""

from opnative.abi._errors import ERR_NO_KERNEL, LoadError, NativeError

__all__ = ["ERR_NO_KERNEL", "LoadError", "NativeError"]
