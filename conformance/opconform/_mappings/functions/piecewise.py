"""Clipping, and the activations made of straight pieces, with their gradients."""

from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetOperator
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings, Vendor


def _softshrink(torch: Torch, x: TorchTensor, *, out: TorchTensor, lambd: float) -> Prepared:
    need(lambd >= 0, "defines softshrink for lambd >= 0")
    return partial(torch.nn.functional.softshrink, x, lambd, out=out)


SPELLINGS = [
    Spellings(
        "hardtanh",
        AclnnFunction(
            "aclnnHardtanh",
            [
                c.tensor("self", "x"),
                c.scalar("clipValueMin", "min_val"),
                c.scalar("clipValueMax", "max_val"),
                c.output("out"),
            ],
        ),
        TorchFunction("torch.nn.functional.hardtanh", calls="aten.hardtanh.out"),
        MXNetOperator(
            "clip", [py.tensor("x"), py.keyword("a_min", "min_val"), py.keyword("a_max", "max_val")]
        ),
    ),
    Spellings(
        "hardtanh_grad",
        AclnnFunction(
            "aclnnHardtanhBackward",
            [
                c.tensor("gradOutput", "grad"),
                c.tensor("self", "result"),
                c.scalar("min", "min_val"),
                c.scalar("max", "max_val"),
                c.output("out"),
            ],
            library=OpApi.NN,
            strict_dtypes=True,
        ),
        TorchFunction(
            "aten.hardtanh_backward.grad_input",
            [py.tensor("grad"), py.tensor("result"), py.keyword("min_val"), py.keyword("max_val")],
            out="grad_input",
        ),
        MXNetOperator(
            "_backward_clip",
            [
                py.tensor("grad"),
                py.tensor("result"),
                py.keyword("a_min", "min_val"),
                py.keyword("a_max", "max_val"),
            ],
        ),
    ),
    Spellings(
        "clip_by_value_v2",
        AclnnFunction(
            "aclnnClamp",
            [
                c.tensor("self", "x"),
                c.scalar("clipValueMin", "clip_value_min"),
                c.scalar("clipValueMax", "clip_value_max"),
                c.output("out"),
            ],
            nullable=["clip_value_min", "clip_value_max"],
        ),
        AclnnFunction(
            "aclnnHardtanh",
            [
                c.tensor("self", "x"),
                c.scalar("clipValueMin", "clip_value_min"),
                c.scalar("clipValueMax", "clip_value_max"),
                c.output("out"),
            ],
        ),
        AclnnFunction(
            "aclnnClampTensor",
            [
                c.tensor("self", "x"),
                c.tensor("clipValueMin", "clip_value_min"),
                c.tensor("clipValueMax", "clip_value_max"),
                c.output("out"),
            ],
            header="clamp",
            nullable=["clip_value_min", "clip_value_max"],
        ),
        TorchFunction("torch.clamp", aliases=["torch.clip"]),
        TorchFunction(
            "torch.clamp",
            [
                py.tensor("x"),
                py.keyword("min", "clip_value_min"),
                py.keyword("max", "clip_value_max"),
            ],
            aliases=["torch.clip"],
        ),
    ),
    Spellings("clip_by_value", not_in=[Vendor.PYTORCH]),
    Spellings(
        "hard_sigmoid",
        AclnnFunction("aclnnHardsigmoid", library=OpApi.NN),
        TorchFunction(
            "torch.nn.functional.hardsigmoid", [py.tensor("input_x")], calls="aten.hardsigmoid.out"
        ),
        MXNetOperator("hard_sigmoid"),
    ),
    Spellings(
        "hard_sigmoid_grad",
        AclnnFunction(
            "aclnnHardsigmoidBackward",
            [c.tensor("gradOutput", "grads"), c.tensor("self", "input_x"), c.output("out")],
            library=OpApi.NN,
        ),
        TorchFunction(
            "aten.hardsigmoid_backward.grad_input",
            [py.tensor("grads"), py.tensor("input_x")],
            out="grad_input",
        ),
        MXNetOperator("_backward_hard_sigmoid"),
    ),
    Spellings(
        "hard_swish",
        AclnnFunction("aclnnHardswish", library=OpApi.NN),
        TorchFunction("torch.nn.functional.hardswish", calls="aten.hardswish.out"),
    ),
    Spellings(
        "hard_swish_grad",
        AclnnFunction(
            "aclnnHardswishBackward",
            [c.tensor("gradOutput", "grad_output"), c.tensor("self", "self"), c.output("out")],
            library=OpApi.NN,
        ),
        TorchFunction("aten.hardswish_backward.default", out=None),
    ),
    Spellings(
        "hard_shrink",
        AclnnFunction(
            "aclnnHardshrink",
            [c.tensor("self", "self"), c.scalar("lambd", "lambd"), c.output("out")],
            library=OpApi.NN,
        ),
        TorchFunction("torch.nn.functional.hardshrink", calls="torch.hardshrink"),
    ),
    Spellings(
        "hard_shrink_grad",
        AclnnFunction(
            "aclnnHardshrinkBackward",
            [
                c.tensor("gradOutput", "gradients"),
                c.tensor("self", "features"),
                c.scalar("lambd", "lambd"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.hardshrink_backward.grad_input", out="grad_input"),
    ),
    Spellings(
        "softshrink",
        AclnnFunction(
            "aclnnSoftshrink",
            [c.tensor("self", "x"), c.scalar("lambd", "lambd"), c.output("out")],
            library=OpApi.NN,
        ),
        TorchFunction("torch.nn.functional.softshrink", respell=_softshrink),
    ),
    Spellings(
        "soft_shrink_grad",
        AclnnFunction(
            "aclnnSoftshrinkBackward",
            [
                c.tensor("gradOutput", "input_grad"),
                c.tensor("self", "input_x"),
                c.scalar("lambda", "lambd"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
        TorchFunction("aten.softshrink_backward.grad_input", out="grad_input"),
    ),
]
