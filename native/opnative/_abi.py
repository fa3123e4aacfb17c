"""Moved to `opnative.abi`."""

from opnative.abi import NativeLibrary, bundled_path

__all__ = ["NativeLibrary", "bundled_path"]
