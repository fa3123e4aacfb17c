"""Activations that multiply a value by a gate, with their gradients."""

from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import numbered
from opconform._mappings.mxnet import MXNetOperator
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings, Vendor


def _gelu_grad(
    torch: Torch, g: TorchTensor, x: TorchTensor, y: TorchTensor, *, out: TorchTensor
) -> Prepared:
    """y is unused but still takes part in broadcasting, hence `expand_as`."""
    function = torch.ops.aten.gelu_backward.grad_input
    return partial(function, g, x.expand_as(out), approximate="tanh", grad_input=out)


def _swish_grad(
    torch: Torch, g: TorchTensor, x: TorchTensor, y: TorchTensor, *, out: TorchTensor
) -> Prepared:
    return partial(torch.ops.aten.silu_backward.grad_input, g, x.expand_as(out), grad_input=out)


SPELLINGS = [
    Spellings(
        "gelu",
        AclnnFunction("aclnnGelu", library=OpApi.NN),
        TorchFunction(
            "torch.nn.functional.gelu",
            [py.tensor("x"), py.fixed("approximate", "tanh")],
            rows=False,
        ),
    ),
    Spellings(
        "gelu_grad",
        AclnnFunction(
            "aclnnGeluBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
            fillers={"y": "x"},
        ),
        TorchFunction("aten.gelu_backward.grad_input", respell=_gelu_grad),
    ),
    Spellings(
        "gelu_v2",
        AclnnFunction(
            "aclnnGeluV2",
            [
                c.tensor("x", "x"),
                c.value(CType.INT64, "approximate", "approximate", numbered("none", "tanh")),
                c.output("y"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("torch.nn.functional.gelu"),
        MXNetOperator("LeakyReLU", [py.tensor("x"), py.fixed("act_type", "gelu")]),
    ),
    Spellings(
        "gelu_grad_v2",
        AclnnFunction(
            "aclnnGeluBackwardV2",
            [
                c.tensor("gradOutput", "dy"),
                c.tensor("self", "x"),
                c.value(CType.STRING, "approximate", "approximate"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.gelu_backward.grad_input", out="grad_input"),
    ),
    Spellings(
        "fast_gelu",
        AclnnFunction("aclnnFastGelu", library=OpApi.NN),
        not_in=[Vendor.PYTORCH],
        other_names=["quick_gelu"],
    ),
    Spellings(
        "fast_gelu_grad",
        AclnnFunction(
            "aclnnFastGeluBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "swish",
        AclnnFunction("aclnnSilu", library=OpApi.NN),
        AclnnFunction(
            "aclnnSwish",
            [c.tensor("self", "x"), c.scalar("betaOptional", "scale"), c.output("out")],
            library=OpApi.NN,
        ),
        TorchFunction("torch.nn.functional.silu", [py.tensor("x")], calls="aten.silu.out"),
    ),
    Spellings(
        "silu_grad",
        AclnnFunction(
            "aclnnSiluBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
        ),
        TorchFunction("aten.silu_backward.grad_input", out="grad_input"),
    ),
    Spellings(
        "swish_grad",
        AclnnFunction(
            "aclnnSwishBackward",
            [
                c.tensor("gradOutput", "grad"),
                c.tensor("self", "x"),
                c.scalar("betaOptional", "scale"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
            fillers={"y": "x"},
        ),
        TorchFunction("aten.silu_backward.grad_input", respell=_swish_grad),
    ),
    Spellings(
        "mish",
        AclnnFunction("aclnnMish", library=OpApi.NN),
        TorchFunction("torch.nn.functional.mish", calls="aten.mish.out"),
    ),
    Spellings(
        "mish_grad",
        AclnnFunction(
            "aclnnMishBackward",
            [c.tensor("gradOutput", "grad"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
        ),
        TorchFunction("aten.mish_backward.default", [py.tensor("grad"), py.tensor("x")], out=None),
    ),
    Spellings(
        "swi_glu",
        AclnnFunction(
            "aclnnSwiGlu",
            [c.tensor("x", "x"), c.value(CType.INT64, "dim", "dim"), c.output("out", const=True)],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
        other_names=["silu_and_mul"],
    ),
    Spellings(
        "swi_glu_grad",
        AclnnFunction(
            "aclnnSwiGluGrad",
            [
                c.tensor("yGrad", "y_grad"),
                c.tensor("x", "x"),
                c.value(CType.INT64, "dim", "dim"),
                c.output("out", const=True),
            ],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
]
