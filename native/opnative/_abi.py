"""Moved to `opnative.abi`."""

from opnative.abi import NativeLibrary, allocate_workspace, bundled_path

__all__ = ["NativeLibrary", "allocate_workspace", "bundled_path"]
