"""Moved to `opnative.aclnn`."""

from opnative.aclnn import stand_in_home

__all__ = ["stand_in_home"]
