"""The reciprocal, tangents, hyperbolic functions, saturating activations and shifts."""

from functools import partial

from opconform._mappings import py_params as py
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.spellings import Spellings, Vendor

_SAME_NAME = (
    *("reciprocal", "tan", "sinh", "cosh", "asinh", "acosh", "atan2", "exp2", "log2", "log10"),
    "logical_xor",
)
_FUNCTIONS = {
    **{name: TorchFunction(f"torch.{name}") for name in _SAME_NAME},
    "celu": TorchFunction(
        "torch.nn.functional.celu", [py.tensor("x"), py.keyword("alpha", default=1.0)], out=None
    ),
    # PyTorch's selu is a call of its elu, which takes the constants.
    "selu": TorchFunction(
        "torch.nn.functional.selu",
        [py.tensor("x")],
        respell=lambda torch, x, *, out, alpha, gamma: partial(
            torch.ops.aten.elu, x, alpha, gamma, out=out
        ),
        respell_as={"selu": lambda torch, x: partial(torch.selu, x)},
    ),
    # It is written in Python, and has no operator of its own.
    "softsign": TorchFunction(
        "torch.nn.functional.softsign", aten=["div"], borrowed=True, out=None
    ),
    "left_shift": TorchFunction("torch.bitwise_left_shift"),
    "right_shift": TorchFunction("torch.bitwise_right_shift"),
}

SPELLINGS = [Spellings(op, function, not_in=[Vendor.ACLNN]) for op, function in _FUNCTIONS.items()]
