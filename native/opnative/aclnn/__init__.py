"""CANN's aclnn C interface, through ctypes.

`Installation` finds a function and reads its signature from the headers, `Runtime` holds the
device, and `invoke` makes one call. `repeating` makes and times many.
"""

from opnative.aclnn._call import AclMemory, AclTensor, invoke, repeating
from opnative.aclnn._headers import AclParameter
from opnative.aclnn._installation import AclFunction, Installation, Unavailable, load, stand_in_home
from opnative.aclnn._runtime import Runtime

__all__ = [
    "AclFunction",
    "AclMemory",
    "AclParameter",
    "AclTensor",
    "Installation",
    "Runtime",
    "Unavailable",
    "invoke",
    "load",
    "repeating",
    "stand_in_home",
]
