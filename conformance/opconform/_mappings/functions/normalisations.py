"""Softmax and the normalisations, with their gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import SINGLE_AXIS, TRAILING_SHAPE, need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import one_axis, single
from opconform._mappings.spellings import Spellings, Vendor
from opref.dtypes import Array

_LAYER_NORM = [
    c.tensor("input", "x"),
    c.value(CType.INT_ARRAY, "normalizedShape", "normalized_shape", TRAILING_SHAPE),
    c.tensor("weightOptional", "gamma"),
    c.tensor("biasOptional", "beta"),
    c.value(CType.DOUBLE, "eps", "epsilon"),
    c.output("out"),
    c.output("meanOutOptional", 1),
    c.output("rstdOutOptional", 2),
]


def _softmax(
    torch: Torch, x: TorchTensor, *, out: TorchTensor, axes: Sequence[int], half_to_float: bool
) -> Prepared:
    dtype = out.dtype if half_to_float else None
    return partial(torch.softmax, x, single(axes), dtype=dtype, out=out)


def _mxnet_softmax(
    name: str, x: Array, *, out: Array, axes: Sequence[int], half_to_float: bool
) -> MXNetCall:
    dtype = "float32" if half_to_float else None
    return MXNetCall(name, x, out=out, axis=one_axis(x, axes), dtype=dtype)


def _softmax_grad(
    torch: Torch, y: TorchTensor, g: TorchTensor, *, out: TorchTensor, axes: Sequence[int]
) -> Prepared:
    function = torch.ops.aten._softmax_backward_data.out
    return partial(function, g, y, single(axes), y.dtype, grad_input=out)


def _log_softmax_grad(
    torch: Torch, g: TorchTensor, y: TorchTensor, *, out: TorchTensor, axis: Sequence[int]
) -> Prepared:
    function = torch.ops.aten._log_softmax_backward_data.out
    return partial(function, g, y, single(axis), y.dtype, out=out)


def _layer_norm_v4(
    torch: Torch,
    x: TorchTensor,
    shape: TorchTensor,
    gamma: TorchTensor,
    beta: TorchTensor,
    *,
    epsilon: float,
) -> Prepared:
    return partial(torch.native_layer_norm, x, x.shape[-shape.numel() :], gamma, beta, epsilon)


def _layer_norm_v3(
    torch: Torch,
    x: TorchTensor,
    gamma: TorchTensor,
    beta: TorchTensor,
    *,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float,
) -> Prepared:
    same = (begin_norm_axis - begin_params_axis) % x.ndim == 0
    need(same, "scales the very axes that it normalises")
    return partial(torch.native_layer_norm, x, x.shape[begin_norm_axis:], gamma, beta, epsilon)


def _fused_rms(torch: Torch, name: str) -> Any:
    """Only the functions behind `rms_norm` return rstd, or take it."""
    need(hasattr(torch.ops.aten, "_fused_rms_norm_backward"), "is too old to return rstd")
    return getattr(torch.ops.aten, name).default


def _rms_norm(torch: Torch, x: TorchTensor, gamma: TorchTensor, *, epsilon: float) -> Prepared:
    return partial(_fused_rms(torch, "_fused_rms_norm"), x, gamma.shape, gamma, epsilon)


def _rms_norm_grad(
    torch: Torch, g: TorchTensor, x: TorchTensor, rstd: TorchTensor, gamma: TorchTensor
) -> Prepared:
    function = _fused_rms(torch, "_fused_rms_norm_backward")
    return partial(function, g, x, gamma.shape, rstd, gamma, (True, True))


SPELLINGS = [
    Spellings(
        "softmax_v2",
        AclnnFunction(
            "aclnnSoftmax",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axes", SINGLE_AXIS),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "torch.softmax",
            [py.tensor("x"), py.keyword("dim", "axes", SINGLE_AXIS)],
            aliases=["torch.nn.functional.softmax"],
            method=Method.PLAIN,
            aten=["softmax", "_softmax"],
            respell=_softmax,
            respell_as={
                "_softmax": lambda torch, x, *, axes, half_to_float: partial(
                    torch._softmax, x, single(axes), half_to_float
                )
            },
        ),
        MXNetOperator("softmax", respell=_mxnet_softmax),
    ),
    Spellings(
        "softmax_grad",
        AclnnFunction(
            "aclnnSoftmaxBackward",
            [
                c.tensor("gradOutput", "grad_softmax"),
                c.tensor("output", "softmax"),
                c.value(CType.INT64, "dim", "axes", SINGLE_AXIS),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten._softmax_backward_data.out", respell=_softmax_grad),
        MXNetOperator(
            "_backward_softmax",
            respell=lambda name, y, g, *, out, axes: MXNetCall(
                name, g, y, out=out, axis=one_axis(y, axes)
            ),
        ),
    ),
    Spellings(
        "log_softmax_v2",
        AclnnFunction(
            "aclnnLogSoftmax",
            [
                c.tensor("self", "logits"),
                c.value(CType.INT64, "dim", "axes", SINGLE_AXIS),
                c.output("out"),
            ],
            header="logsoftmax",
            library=OpApi.NN,
        ),
        TorchFunction(
            "torch.log_softmax",
            [py.tensor("logits"), py.keyword("dim", "axes", SINGLE_AXIS)],
            aliases=["torch.nn.functional.log_softmax"],
            method=Method.PLAIN,
            aten=["log_softmax", "_log_softmax"],
            respell=lambda torch, x, *, out, axes: partial(
                torch.log_softmax, x, single(axes), out=out
            ),
            respell_as={
                "_log_softmax": lambda torch, x, *, axes: partial(
                    torch._log_softmax, x, single(axes), False
                )
            },
        ),
        MXNetOperator(
            "log_softmax",
            respell=lambda name, x, *, out, axes: MXNetCall(
                name, x, out=out, axis=one_axis(x, axes)
            ),
        ),
    ),
    Spellings(
        "log_softmax_grad",
        AclnnFunction(
            "aclnnLogSoftmaxBackward",
            [
                c.tensor("gradOutput", "grad"),
                c.tensor("output", "x"),
                c.value(CType.INT64, "dim", "axis", SINGLE_AXIS),
                c.output("out"),
            ],
            header="logsoftmax_backward",
            library=OpApi.NN,
        ),
        TorchFunction("aten._log_softmax_backward_data.out", respell=_log_softmax_grad),
        MXNetOperator(
            "_backward_log_softmax",
            respell=lambda name, g, y, *, out, axis: MXNetCall(
                name, g, y, out=out, axis=one_axis(y, axis)
            ),
        ),
    ),
    Spellings(
        "layer_norm_v4",
        AclnnFunction("aclnnLayerNorm", _LAYER_NORM, library=OpApi.NN),
        AclnnFunction(
            "aclnnFastLayerNorm",
            _LAYER_NORM,
            header="layer_norm",
            library=OpApi.NN,
            only_if_named=True,
        ),
        TorchFunction(
            "torch.nn.functional.layer_norm",
            [
                py.tensor("x"),
                py.tensor("gamma", optional=True),
                py.tensor("beta", optional=True),
                py.keyword("normalized_shape"),
                py.keyword("eps", "epsilon", default=1e-5),
            ],
            aten=["layer_norm", "native_layer_norm"],
            respell=_layer_norm_v4,
        ),
    ),
    Spellings(
        "layer_norm_v3",
        TorchFunction("torch.native_layer_norm", rows=False, respell=_layer_norm_v3),
    ),
    Spellings(
        "rms_norm",
        AclnnFunction(
            "aclnnRmsNorm",
            [
                c.tensor("x", "x"),
                c.tensor("gamma", "gamma"),
                c.value(CType.DOUBLE, "epsilon", "epsilon"),
                c.output("yOut", 0),
                c.output("rstdOut", 1),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "torch.nn.functional.rms_norm",
            [
                py.tensor("x"),
                py.tensor("gamma"),
                py.redundant("normalized_shape"),
                py.keyword("eps", "epsilon"),
            ],
            aten=["rms_norm", "_fused_rms_norm"],
            respell=_rms_norm,
        ),
    ),
    Spellings(
        "rms_norm_grad",
        AclnnFunction(
            "aclnnRmsNormGrad",
            [
                c.tensor("dy", "dy"),
                c.tensor("x", "x"),
                c.tensor("rstd", "rstd"),
                c.tensor("gamma", "gamma"),
                c.output("dxOut", 0, const=True),
                c.output("dgammaOut", 1, const=True),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten._fused_rms_norm_backward.default", respell=_rms_norm_grad),
    ),
    Spellings(
        "add_rms_norm",
        AclnnFunction(
            "aclnnAddRmsNorm",
            [
                c.tensor("x1", "x1"),
                c.tensor("x2", "x2"),
                c.tensor("gamma", "gamma"),
                c.value(CType.DOUBLE, "epsilon", "epsilon"),
                c.output("yOut", 0, const=True),
                c.output("rstdOut", 1, const=True),
                c.output("xOut", 2, const=True),
            ],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
]
