"""Moved to `opnative.aclnn`."""

from opnative.aclnn._headers import AclParameter as Parameter
from opnative.aclnn._headers import read_headers

__all__ = ["Parameter", "read_headers"]
