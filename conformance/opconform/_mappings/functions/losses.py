"""Losses and their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import numbered
from opconform._mappings.spellings import Spellings, Vendor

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
    ),
    Spellings("l2_loss", not_in=[Vendor.ACLNN]),
]
