"""Moved to `opnative.aclnn`."""

from opnative.aclnn import AclFunction as Function
from opnative.aclnn import Installation, Unavailable, load, stand_in_home

__all__ = ["Function", "Installation", "Unavailable", "load", "stand_in_home"]
