"""Moved to `opnative.aclnn`."""

from opnative.aclnn import AclMemory as Memory
from opnative.aclnn import AclTensor as Tensor
from opnative.aclnn import invoke

__all__ = ["Memory", "Tensor", "invoke"]
