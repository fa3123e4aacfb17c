"""ReLU and its kin, with their gradients."""

from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import NONZERO_THRESHOLD, need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator, from_input
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings, Vendor
from opref.dtypes import Array


def _relu(torch: Torch, x: TorchTensor, *, out: TorchTensor) -> Prepared:
    if x.device.type in ("cpu", "cuda"):  # there relu is this very call, while relu.out copies
        return partial(torch.clamp_min, x, 0, out=out)
    return partial(torch.ops.aten.relu.out, x, out=out)


def _prelu(torch: Torch, x: TorchTensor, weight: TorchTensor) -> Prepared:
    fits = weight.ndim == 1 and len(weight) in (1, *x.shape[1:2])
    need(fits, "takes one weight, or one for each index of axis 1")
    return partial(torch.prelu, x, weight)


def _mxnet_prelu(name: str, x: Array, weight: Array, *, out: Array) -> MXNetCall:
    fits = weight.ndim == 1 and x.ndim > 1 and len(weight) in (1, x.shape[1])
    need(fits, "takes one weight, or one for each index of axis 1")
    return MXNetCall(name, x, weight, out=out, act_type="prelu")


def _elu_grad(
    torch: Torch,
    g: TorchTensor,
    x: TorchTensor,
    *,
    out: TorchTensor,
    alpha: float = 1,
    scale: float = 1,
    input_scale: float = 1,
    is_result: bool = True,
) -> Prepared:
    """The defaults are what elu_grad means, which has no attributes."""
    function = torch.ops.aten.elu_backward.grad_input
    return partial(function, g, alpha, scale, input_scale, is_result, x, grad_input=out)


SPELLINGS = [
    Spellings(
        "relu",
        AclnnFunction("aclnnRelu", library=OpApi.NN),
        TorchFunction(
            "torch.relu",
            aliases=["torch.nn.functional.relu"],
            respell=_relu,
            respell_as={"relu": lambda torch, x: partial(torch.relu, x)},
        ),
        MXNetOperator("relu"),
    ),
    Spellings(
        "relu_grad",
        AclnnFunction(
            "aclnnThresholdBackward",
            [
                c.tensor("gradOutput", "gradients"),
                c.tensor("self", "features"),
                c.fixed(CType.SCALAR, "threshold", 0),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "aten.threshold_backward.grad_input",
            [py.tensor("gradients"), py.tensor("features"), py.fixed("threshold", 0)],
            out="grad_input",
        ),
        MXNetOperator("_backward_relu", respell=from_input),
    ),
    Spellings(
        "threshold_v2",
        AclnnFunction(
            "aclnnThreshold",
            [
                c.tensor("self", "x"),
                c.scalar("threshold", "threshold"),
                c.scalar("value", "value"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "torch.nn.functional.threshold",
            [py.tensor("x"), py.keyword("threshold"), py.keyword("value")],
            calls="torch.threshold",
        ),
    ),
    Spellings(
        "threshold_grad_v2_d",
        AclnnFunction(
            "aclnnThresholdBackward",
            [
                c.tensor("gradOutput", "gradOutput"),
                c.tensor("self", "self"),
                c.scalar("threshold", "threshold", NONZERO_THRESHOLD),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.threshold_backward.grad_input", out="grad_input"),
    ),
    Spellings(
        "leaky_relu",
        AclnnFunction(
            "aclnnLeakyRelu",
            [c.tensor("self", "x"), c.scalar("negativeSlope", "negative_slope"), c.output("out")],
            library=OpApi.NN,
        ),
        TorchFunction(
            "torch.nn.functional.leaky_relu",
            [py.tensor("x"), py.keyword("negative_slope", default=0.01)],
            calls="aten.leaky_relu.out",
        ),
        MXNetOperator(
            "LeakyReLU",
            [py.tensor("x"), py.fixed("act_type", "leaky"), py.keyword("slope", "negative_slope")],
        ),
    ),
    Spellings(
        "leaky_relu_grad",
        AclnnFunction(
            "aclnnLeakyReluBackward",
            [
                c.tensor("gradOutput", "gradients"),
                c.tensor("self", "features"),
                c.scalar("negativeSlope", "negative_slope"),
                c.fixed(CType.BOOL, "selfIsResult", False),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction(
            "aten.leaky_relu_backward.grad_input",
            [
                py.tensor("gradients"),
                py.tensor("features"),
                py.keyword("negative_slope"),
                py.fixed("self_is_result", False),
            ],
            out="grad_input",
        ),
    ),
    Spellings(
        "prelu",
        TorchFunction("torch.nn.functional.prelu", respell=_prelu),
        MXNetOperator("LeakyReLU", respell=_mxnet_prelu),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "elu",
        AclnnFunction(
            "aclnnElu",
            [
                c.tensor("self", "x"),
                c.scalar("alpha", "alpha"),
                c.scalar("scale", "scale"),
                c.scalar("inputScale", "input_scale"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.elu.out"),
        TorchFunction("torch.nn.functional.elu", [py.tensor("x"), py.keyword("alpha", default=1)]),
        MXNetOperator(
            "LeakyReLU", [py.tensor("x"), py.fixed("act_type", "elu"), py.keyword("slope", "alpha")]
        ),
    ),
    Spellings(
        "elu_grad_v2",
        AclnnFunction(
            "aclnnEluBackward",
            [
                c.tensor("gradOutput", "grads"),
                c.scalar("alpha", "alpha"),
                c.scalar("scale", "scale"),
                c.scalar("inputScale", "input_scale"),
                c.value(CType.BOOL, "isResult", "is_result"),
                c.tensor("selfOrResult", "activations"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.elu_backward.grad_input", respell=_elu_grad),
    ),
    Spellings(
        "elu_grad",
        AclnnFunction(
            "aclnnEluBackward",
            [
                c.tensor("gradOutput", "grads"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.fixed(CType.SCALAR, "scale", 1),
                c.fixed(CType.SCALAR, "inputScale", 1),
                c.fixed(CType.BOOL, "isResult", True),
                c.tensor("selfOrResult", "activations"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.elu_backward.grad_input", respell=_elu_grad),
    ),
]
