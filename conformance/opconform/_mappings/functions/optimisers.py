"""Optimiser steps."""

from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.spellings import Spellings, Vendor


def _mxnet_adamw(name: str, *inputs: Any, out: list[Any], **attrs: Any) -> MXNetCall:
    weights, _, *states, rescale_grad = inputs
    many = isinstance(weights, list)
    for old, new in zip(states, out[1:], strict=True):
        same = all(a is b for a, b in zip(old, new, strict=True)) if many else old is new
        need(same, "updates its states in place")
    if not many:
        return MXNetCall(name, *inputs, out=out[0], **attrs)
    interleaved = [x for each in zip(*inputs[:-1], strict=True) for x in each]
    attrs["num_weights"] = len(weights)
    return MXNetCall(name, *interleaved, rescale_grad, out=out[0], **attrs)


SPELLINGS = [
    Spellings(
        "apply_gradient_descent",
        TorchFunction(
            "torch.sub", [py.tensor("var"), py.tensor("delta"), py.keyword("alpha")], borrowed=True
        ),
        MXNetOperator(
            "sgd_update", [py.tensor("var"), py.tensor("delta"), py.keyword("lr", "alpha")]
        ),
        other_names=["sgd"],
    ),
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
        not_in=[Vendor.PYTORCH],
        other_names=["adamw"],
    ),
    Spellings(
        "adamw_update",
        MXNetOperator("_adamw_update", respell=_mxnet_adamw),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "mp_adamw_update",
        MXNetOperator("_mp_adamw_update", respell=_mxnet_adamw),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "multi_adamw_update",
        MXNetOperator("_multi_adamw_update", respell=_mxnet_adamw),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "multi_mp_adamw_update",
        MXNetOperator("_multi_mp_adamw_update", respell=_mxnet_adamw),
        not_in=[Vendor.PYTORCH],
    ),
]
