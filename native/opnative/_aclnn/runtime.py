"""Moved to `opnative.aclnn`."""

from opnative.aclnn import Runtime

__all__ = ["Runtime"]
