"""Optimiser steps."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings(
        "apply_adam_w",
        AclnnFunction(
            "aclnnApplyAdamW",
            [
                c.updated("varRef", "var", 0),
                c.updated("mRef", "m", 1),
                c.updated("vRef", "v", 2),
                c.tensor("beta1Power", "beta1_power"),
                c.tensor("beta2Power", "beta2_power"),
                c.tensor("lr", "lr"),
                c.tensor("weightDecay", "weight_decay"),
                c.tensor("beta1", "beta1"),
                c.tensor("beta2", "beta2"),
                c.tensor("eps", "epsilon"),
                c.tensor("grad", "grad"),
                c.tensor("maxGradNormOptional", "max_grad_norm"),
                c.value(CType.BOOL, "amsgrad", "amsgrad"),
                c.value(CType.BOOL, "maximize", "maximize"),
            ],
            library=OpApi.NN,
        ),
    ),
]
