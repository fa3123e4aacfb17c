"""Losses and their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import numbered
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.spellings import NEITHER, Spellings

_REDUCTION = numbered("none", "mean", "sum")

SPELLINGS = [
    Spellings(
        "mse_loss",
        AclnnFunction(
            "aclnnMseLoss",
            [
                c.tensor("self", "predict"),
                c.tensor("target", "label"),
                c.value(CType.INT64, "reduction", "reduction", _REDUCTION),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "aten.mse_loss.out",
            [
                py.tensor("predict"),
                py.tensor("label"),
                py.keyword("reduction", conversion=_REDUCTION),
            ],
        ),
        TorchFunction("torch.nn.functional.mse_loss"),
    ),
    Spellings(
        "mse_loss_grad",
        AclnnFunction(
            "aclnnMseLossBackward",
            [
                c.tensor("gradOutput", "dout"),
                c.tensor("self", "predict"),
                c.tensor("target", "label"),
                c.value(CType.INT64, "reduction", "reduction", _REDUCTION),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "aten.mse_loss_backward.grad_input",
            [
                py.tensor("dout"),
                py.tensor("predict"),
                py.tensor("label"),
                py.keyword("reduction", conversion=_REDUCTION),
            ],
            out="grad_input",
        ),
    ),
    Spellings("l2_loss", not_in=NEITHER),
]
