"""A matrix product with an elementwise step after it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.cube import ENABLE_HF32, lowered, stored
from opref._families.marks import computed_as, may_round
from opref._families.plain import plain
from opref._ops._gates import sigmoid
from opref._ops._gemm import check_addend, flipped, stacked_shape
from opref._ops._math import GELU_CUBIC, GELU_SLOPE
from opref._ops.quantisation._calls import arranged
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    signatures,
)

_WITH_X3, _WIDENING = ("add", "mul"), "16cast32"
_STEPS = ("", "relu", *_WITH_X3, "gelu_erf", "gelu_tanh")
_FORMS = tuple(
    Form(
        shapes,
        roles={"K": "reduced", "B": "batch"} if "B" in shapes else {"K": "reduced"},
        name=name,
        attrs=attrs,
    )
    for name, shapes, attrs in (
        ("NN", "M K, K N, N, None", {}),
        ("NT", "M K, N K, None, None", {"transpose_x2": True}),
        ("TN-relu", "K M, K N, N, None", {"transpose_x1": True, "fused_op_type": "relu"}),
        ("add", "B M K, B K N, None, B M N", {"fused_op_type": "add"}),
        ("mul", "M K, K N, N, M N", {"fused_op_type": "mul"}),
    )
)
_HALVES = ("T T T T -> {}", "T T float32 T -> {}")
# Those that an attribute selects come first, or the plain ones would take their calls.
_SIGNATURES = (
    *signatures("T T T T -> T", T=FLOATS[:1]),
    *(
        replace(each, attrs={"fused_op_type": _WIDENING})
        for pattern in _HALVES
        for each in signatures(pattern.format("float32"), T=FLOATS[1:])
    ),
    *(each for pattern in _HALVES for each in signatures(pattern.format("T"), T=FLOATS[1:])),
)


def _shapes(x1: Spec, x2: Spec, bias: Spec | None, x3: Spec | None, **attrs: Any) -> list[Shape]:
    if min(len(x1.shape), len(x2.shape)) < 2:
        raise Refused(f"x1 and x2 must have rank 2 or more, but are {x1.shape} and {x2.shape}")
    a, b = flipped(x1.shape, attrs["transpose_x1"]), flipped(x2.shape, attrs["transpose_x2"])
    shape = stacked_shape(a, b, bias)
    if bool(x3) != (attrs["fused_op_type"] in _WITH_X3):
        raise Refused("x3 must be given for add and mul, and for nothing else")
    check_addend("x3", x3, shape)
    return [shape]


def _folds(call: Call) -> dict[str, tuple[int, ...]]:
    x1, x2 = (len(spec.shape) for spec in call.inputs[:2] if spec)
    first, second = call.attrs["transpose_x1"], call.attrs["transpose_x2"]
    return {"x1": (x1 - 1 - first,), "x2": (x2 - 2 + second,)}


def _gelu(v: Any, *, tanh: bool) -> Any:
    from scipy.special import erf, erfc  # slow to import

    if tanh:
        logit = GELU_SLOPE * (v + GELU_CUBIC * v * v * v)
        return computed_as(v * sigmoid(logit), 0.5 * v * (1 + np.tanh(logit / 2)))
    scaled = v / math.sqrt(2)
    return computed_as(0.5 * v * erfc(-scaled), 0.5 * v * (1 + erf(scaled)))


@plain(
    Input("x1", "A, of shape (..., M, K), or its transpose."),
    Input("x2", "B, of shape (..., K, N), or its transpose."),
    Input("bias", "Added to every row of the product.", optional=True),
    Input("x3", "The other operand of add and mul.", optional=True),
    outputs=[Output("y", "Of shape (..., M, N).")],
    signatures=_SIGNATURES,
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    reduces=_folds,
    attrs=(
        Attr("transpose_x1", "bool", False, "A is x1 with its last two axes swapped."),
        Attr("transpose_x2", "bool", False, "B is x2 with its last two axes swapped."),
        ENABLE_HF32,
        Attr("fused_op_type", "str", "", "The step after the product.", (*_STEPS, _WIDENING)),
    ),
    ignored=("inner_precise", "opImplMode"),
    family="matmul",
    formula=(
        "A = x1, transposed if transpose_x1\nB = x2, transposed if transpose_x2\nv = A @ B + bias\n"
        "y = v, max(v, 0), v + x3, v * x3 or gelu(v), by fused_op_type"
    ),
    bound="Before add and mul, a kernel may round the product to the tensors' dtype.",
    constraints=(
        "Leading axes broadcast as in numpy. bias ends in N and broadcasts to (..., 1, N).",
        "x3 broadcasts to y.",
    ),
    example=Example(([[1, 2], [3, -4]], [[5, 6], [7, 8]], [0, 1], None), {"fused_op_type": "relu"}),
)
def fused_mat_mul(x1: Any, x2: Any, bias: Any, x3: Any, **attrs: Any) -> Any:
    """Multiply two stacks of matrices, add a bias, and take one elementwise step.

    gelu_erf is the exact gelu, and gelu_tanh its approximation. 16cast32 only leaves the product
    of 16-bit matrices in float32. An empty sum is 0, which leaves the bias.
    """
    step = attrs["fused_op_type"]
    x1, x2, bias, x3 = (lowered(x, hf32=attrs["enable_hf32"]) for x in (x1, x2, bias, x3))
    a = x1.swapaxes(-1, -2) if attrs["transpose_x1"] else x1
    v = a @ (x2.swapaxes(-1, -2) if attrs["transpose_x2"] else x2)
    v = stored(v if bias is None else v + bias)
    if step in _WITH_X3:
        return stored(may_round(v) + x3 if step == "add" else may_round(v) * x3)
    if step.startswith("gelu"):
        return stored(_gelu(v, tanh=step == "gelu_tanh"))
    return np.maximum(v, 0) if step == "relu" else v
