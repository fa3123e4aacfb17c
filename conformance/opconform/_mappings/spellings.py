"""All of one operator's records, as a module in `functions/` writes them."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from opconform._mappings.records import ForeignFunction


class Vendor(StrEnum):
    """Whose name for an operator it is."""

    PYTORCH = "PyTorch"
    ACLNN = "aclnn"
    MXNET = "MXNet"
    ONNX = "ONNX"
    OTHER = "Elsewhere"


# As `not_in`, for a contract that no library is assumed to have.
NEITHER = (Vendor.ACLNN, Vendor.PYTORCH)


class Spellings:
    """The foreign functions that run the contract `op`.

    Args:
        functions: Any number of `AclnnFunction` and `TorchFunction` records, and one
            `MXNetOperator`. The aclnn backend calls the first of its own that can make a call.
            With none for aclnn or for PyTorch, its function of the contract's name is assumed.
        not_in: Those of the two that have no such function, or one that means something else.
        other_names: What else people call the operator.
    """

    def __init__(
        self,
        op: str,
        *functions: ForeignFunction,
        not_in: Collection[Vendor] = (),
        other_names: Sequence[str] = (),
    ) -> None:
        self.op, self.functions = op, functions
        self.not_in, self.other_names = not_in, other_names
