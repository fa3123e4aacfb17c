"""Moved to `opnative.abi`."""

from opnative.abi import OpFlag, OpInfo

__all__ = ["OpFlag", "OpInfo"]
