"""Optimiser steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, same_views
from opconform._mappings.respelling import number, one_dtype
from opconform._mappings.spellings import NEITHER, Spellings, Vendor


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


def _fused(name: str, respell: Callable[..., Prepared]) -> TorchFunction:
    return TorchFunction(f"torch.{name}", method=Method.NONE, rows=False, respell=respell)


def _in_place(step: Callable[[], Any], state: Sequence[Any], grad: Any, out: Any) -> Prepared:
    """A fused step returns nothing. It takes its tensors' memory for dense without looking."""
    results = tuple(new for new in out if new is not None)
    need(same_views(state, results), "updates its states in place")
    need(all(x.is_contiguous() for x in (*state, grad)), "has fused steps for dense tensors only")
    one_dtype(*state, grad)

    def call() -> Any:
        step()
        return results

    return call


def _fused_sgd(
    torch: Torch,
    var: Any,
    accum: Any,
    lr: Any,
    grad: Any,
    kept: Any,
    *,
    out: Any,
    use_nesterov: bool,
) -> Prepared:
    need(number(kept) != 0, "keeps no velocity without momentum")
    rates = {"lr": number(lr), "momentum": number(kept), "weight_decay": 0, "dampening": 0}
    flags = {"nesterov": use_nesterov, "maximize": False, "is_first_step": False}
    step = partial(torch._fused_sgd_, [var], [grad], [accum], **rates, **flags)
    return _in_place(step, (var, accum), grad, out)


def _fused_adagrad(torch: Torch, var: Any, accum: Any, lr: Any, grad: Any, *, out: Any) -> Prepared:
    rates = {"lr": number(lr), "lr_decay": 0, "weight_decay": 0, "eps": 0}
    lists = [var], [grad], [accum], [torch.ones((), device=var.device)]
    step = partial(torch._fused_adagrad_, *lists, **rates, maximize=False)
    return _in_place(step, (var, accum), grad, out)


def _fused_adamw(torch: Torch, *inputs: Any, out: Any, amsgrad: bool, **attrs: Any) -> Prepared:
    var, m, v, grad, earlier, peak = inputs
    need(amsgrad is False or out[3] is not None, "always writes the maximum")
    need(float(number(earlier)).is_integer(), "counts whole steps")
    # PyTorch's count includes this step.
    count = torch.tensor(number(earlier) + 1.0, device=var.device)
    lists = [var], [grad], [m], [v], [peak] if amsgrad else [], [count]
    step = partial(torch._fused_adamw_, *lists, amsgrad=amsgrad, **attrs)
    return _in_place(step, (var, m, v) if peak is None else (var, m, v, peak), grad, out)


_ONLY_CANN_KERNELS = """
    adam_apply_one adam_apply_one_with_decay adam_apply_one_with_decay_assign apply_adam_d
    apply_ftrl apply_keras_momentum inplace_apply_keras_momentum assign_add assign_sub
    fused_mul_add_n fused_mul_addn_l2loss square_sum_v1 clip_by_norm_no_div_sum
"""

SPELLINGS = [
    *(Spellings(name, not_in=NEITHER) for name in _ONLY_CANN_KERNELS.split()),
    Spellings("apply_momentum", _fused("_fused_sgd_", _fused_sgd), not_in=[Vendor.ACLNN]),
    Spellings("apply_adagrad_d", _fused("_fused_adagrad_", _fused_adagrad), not_in=[Vendor.ACLNN]),
    Spellings(
        "apply_adam_w_v2",
        AclnnFunction(
            "aclnnApplyAdamWV2",
            [
                c.updated("varRef", "var", 0),
                c.updated("mRef", "m", 1),
                c.updated("vRef", "v", 2),
                c.updated("maxGradNormOptionalRef", "max_grad_norm", 3),
                c.tensor("grad", "grad"),
                c.tensor("step", "step"),
                c.value(CType.FLOAT, "lr", "lr"),
                c.value(CType.FLOAT, "beta1", "beta1"),
                c.value(CType.FLOAT, "beta2", "beta2"),
                c.value(CType.FLOAT, "weightDecay", "weight_decay"),
                c.value(CType.FLOAT, "eps", "eps"),
                c.value(CType.BOOL, "amsgrad", "amsgrad"),
                c.value(CType.BOOL, "maximize", "maximize"),
            ],
            library=OpApi.NN,
        ),
        _fused("_fused_adamw_", _fused_adamw),
    ),
    Spellings(
        "apply_adam",
        AclnnFunction(
            "aclnnApplyAdam",
            [
                c.updated("varRef", "var", 0),
                c.updated("m", "m", 1, const=True),
                c.updated("v", "v", 2, const=True),
                c.tensor("beta1Power", "beta1_power"),
                c.tensor("beta2Power", "beta2_power"),
                c.tensor("lr", "lr"),
                c.tensor("beta1", "beta1"),
                c.tensor("beta2", "beta2"),
                c.tensor("epsilon", "epsilon"),
                c.tensor("grad", "grad"),
                c.without_effect(CType.BOOL, "useLocking"),
                c.value(CType.BOOL, "useNesterov", "use_nesterov"),
            ],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
        other_names=["adam"],
    ),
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
