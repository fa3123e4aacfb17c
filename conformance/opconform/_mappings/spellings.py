"""All of one operator's records, as a module in `functions/` writes them."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from opconform._mappings.aclnn import AclnnFunction


class Vendor(StrEnum):
    """Whose name for an operator it is."""

    ACLNN = "aclnn"


class Spellings:
    """The foreign functions that run the contract `op`.

    The aclnn backend calls the first of its functions that can make a call. With no record for
    aclnn, the function of the contract's own name is assumed, unless aclnn is in `not_in`.
    """

    def __init__(self, op: str, *functions: AclnnFunction, not_in: Collection[Vendor] = ()) -> None:
        self.op, self.not_in = op, not_in
        self.functions: Sequence[AclnnFunction] = functions
