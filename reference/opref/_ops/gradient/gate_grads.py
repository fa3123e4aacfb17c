"""Gradients of the piecewise activations, which mostly pass or stop the incoming gradient."""

from math import inf, nan

import numpy as np

from opref._ops._math import as_computed, holds_floats, multiply_add
from opref._ops._products import VANISHING, also_admitting, exact_where, product
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Gradient,
    Input,
    Refusal,
    Special,
    Variant,
    elementwise,
    round_to,
)

_G, _X = "The incoming gradient g.", "The forward input x."
_EXAMPLE = Example(([1, 2, 3, 4, 5], [-4, -0.5, 0, 1, 4]))


def _gated(g: Array, passes: Array) -> Estimate:
    return Estimate(g * passes, signed_zero=passes)


@elementwise(
    Input("gradients", _G),
    Input("features", _X),
    outputs=("backprops",),
    dtypes=(*FLOATS, "int8", "uint8", "int32", "int64"),
    broadcast=True,
    family="gradient",
    formula="g = gradients, x = features\nbackprops = g * (1 if x > 0, else 0)",
    gradient=Gradient("relu", grad="gradients", x="features"),
    boundaries={"features": (0,)},
    specials=(Special((5, 0), 0), Special((5, nan), 0), Special((inf, -1), nan)),
    variants=(
        Variant(
            "nan_passes",
            "A NaN x passes g, as in CANN's kernel.",
            lambda g, x: _gated(g, ~(x <= 0)),
        ),
        Variant(
            "select",
            "0 where x <= 0 even for an infinite or NaN g, else g, as in PyTorch.",
            lambda g, x: np.where(x <= 0, 0, g),
        ),
        Variant(
            "keeps_nan",
            "A NaN x gives NaN, as in MXNet.",
            lambda g, x: _gated(np.where(x != x, nan, g) if holds_floats(g) else g, x > 0),
        ),
    ),
    example=_EXAMPLE,
)
def relu_grad(g: Array, x: Array) -> Estimate:
    """Pass the gradient where x is positive.

    It is a product, so an infinite or NaN gradient gives NaN elsewhere. A stopped gradient may be
    a zero of either sign.
    """
    return _gated(g, x > 0)


@elementwise(
    Input("gradients", _G),
    Input("features", _X),
    outputs=("backprops",),
    attrs=(Attr("negative_slope", "float", 0.0, "The slope.", samples=(0.01, 0.7, -312.5)),),
    broadcast=True,
    family="gradient",
    formula="g = gradients, x = features\nbackprops = g if x > 0, else negative_slope * g",
    bound="The product may be rounded to float32 first: u relatively. The other branch is exact.",
    gradient=Gradient("leaky_relu", grad="gradients", x="features"),
    boundaries={"features": (0,)},
    specials=(
        Special((4, 0), 1, {"negative_slope": 0.25}),
        Special((4, nan), 1, {"negative_slope": 0.25}),
        Special((inf, -1), nan),
    ),
    example=Example(_EXAMPLE.inputs, {"negative_slope": 0.25}),
)
def leaky_relu_grad(g: Array, x: Array, *, negative_slope: float) -> Estimate:
    """Pass the gradient where x is positive, and scale it elsewhere, which includes 0 and NaN."""
    scaled = negative_slope * g
    return exact_where(x > 0, g, Estimate(scaled, np.abs(scaled), underflow=1))


def _hard_swish_grad(g: Array, x: Array, *, below: Array, inside: Array) -> Estimate:
    outside = np.where(below, g * 0, g)
    return exact_where(~inside, outside, product(g, x / 3 + 0.5, slack=3))


def _open_ends(g: Array, x: Array) -> Estimate:
    return exact_where(x <= -3, 0, _hard_swish_grad(g, x, below=x <= -3, inside=np.abs(x) < 3))


@elementwise(
    Input("grad_output", _G),
    Input("self", _X, domain=(-4, 4)),
    outputs=("grad_input",),
    family="gradient",
    formula=(
        "g = grad_output, x = self\n"
        "d = 0 if x < -3, x / 3 + 0.5 if -3 <= x <= 3, else 1\n"
        "grad_input = g * d"
    ),
    bound=(
        "In the middle piece, d may be off by 3u absolutely and the product adds 2u relatively. "
        f"{VANISHING}"
    ),
    gradient=Gradient("hard_swish", grad="grad_output", x="self"),
    boundaries={"self": (-3, -1.5, 3)},
    specials=(Special((2, -3), -1), Special((2, 3), 3), Special((2, nan), 2)),
    variants=(
        Variant(
            "open",
            "A selected 0 for x <= -3 and g for x >= 3, as in PyTorch.",
            _open_ends,
        ),
    ),
    example=_EXAMPLE,
)
def hard_swish_grad(g: Array, x: Array) -> Estimate:
    """Scale the gradient by the slope of hard_swish.

    Both -3 and 3 belong to the middle piece. A NaN x passes the gradient.
    """
    return _hard_swish_grad(g, x, below=x < -3, inside=np.abs(x) <= 3)


@elementwise(
    Input("grads", _G),
    Input("input_x", _X, domain=(-4, 4)),
    attrs=(
        Attr("alpha", "float", 1 / 6, "The slope.", samples=(0.2, -0.7, 3.0)),
        Attr("beta", "float", 0.5, "The value at 0.", samples=(0.4, 0.0, -1.3)),
    ),
    family="gradient",
    formula="g = grads, x = input_x\ny = alpha * g if 0 < alpha * x + beta < 1, else 0",
    bound=(
        "3u relatively, which admits dividing by the reciprocal of alpha. The test is made in "
        "float32; where rounding or a fused multiply-add decides it, either branch passes."
    ),
    gradient=Gradient("hard_sigmoid", grad="grads", x="input_x"),
    refusals=(
        Refusal(
            "an alpha that is 0 or not finite",
            lambda a: not 0 < abs(a["alpha"]) < inf,
            {"alpha": 0.0},
        ),
        Refusal("a beta that is not finite", lambda a: not abs(a["beta"]) < inf, {"beta": inf}),
    ),
    boundaries={
        "input_x": (lambda a: -a["beta"] / a["alpha"], lambda a: (1 - a["beta"]) / a["alpha"])
    },
    specials=(Special((6, -3), 0), Special((inf, 3), 0), Special((6, nan), 0)),
    example=_EXAMPLE,
)
def hard_sigmoid_grad(g: Array, x: Array, *, alpha: float, beta: float) -> Estimate:
    """Scale the gradient by alpha between the two knees. The knees and a NaN x give 0."""
    exact = multiply_add(alpha, x, beta)
    plain, fused, wide = (
        (t > 0) & (t < 1)
        for t in (as_computed(as_computed(alpha * x) + beta), as_computed(exact), exact)
    )
    estimate = exact_where(~plain, 0, Estimate(alpha * g, 3 * np.abs(alpha * g)))
    return also_admitting(
        estimate, (plain != fused) | (plain != wide), np.where(plain, 0, as_computed(alpha * g))
    )


def _shrunk(g: Array, x: Array, lambd: float) -> Array:
    return np.where(np.abs(x) <= max(lambd, 0), 0.0, g)


def _narrow_lambd(g: Array, x: Array, *, lambd: float, call: Call) -> Array:
    return _shrunk(g, x, float(round_to(lambd, call.outputs[0].dtype)))


def _signed_lambd(g: Array, x: Array, *, lambd: float, call: Call) -> Array:
    return g if lambd < 0 else _narrow_lambd(g, x, lambd=lambd, call=call)


_NARROW_LAMBD = Variant("narrow_lambd", "lambd is first rounded to x's dtype.", _narrow_lambd)
_SHRINK_SPECIALS = (Special((inf, 0.5), 0), Special((5, -0.5), 0), Special((5, nan), 5))


@elementwise(
    Input("gradients", _G),
    Input("features", _X),
    outputs=("backprops",),
    attrs=(Attr("lambd", "float", 0.5, "Half the dead zone.", samples=(0.7, 0.3, 0.0, -1.0)),),
    family="gradient",
    formula="g = gradients, x = features\nbackprops = 0 if abs(x) <= max(lambd, 0), else g",
    gradient=Gradient("hard_shrink", grad="gradients", x="features"),
    boundaries={"features": ("lambd", lambda a: -a["lambd"], 0)},
    specials=(*_SHRINK_SPECIALS, Special((5, 0), 0, {"lambd": -1})),
    variants=(
        _NARROW_LAMBD,
        Variant(
            "signed_lambd", "As narrow_lambd, and a negative one stops nothing.", _signed_lambd
        ),
    ),
    example=_EXAMPLE,
)
def hard_shrink_grad(g: Array, x: Array, *, lambd: float) -> Array:
    """Pass the gradient where abs(x) exceeds lambd, or x is NaN.

    lambd is compared as float32, whatever the dtype of x. A negative lambd counts as 0.
    """
    return _shrunk(g, x, lambd)


@elementwise(
    Input("input_grad", _G),
    Input("input_x", _X),
    outputs=("output_y",),
    attrs=(Attr("lambd", "float", 0.5, "Half the dead zone.", samples=(0.7, 0.3, 0.0)),),
    family="gradient",
    formula="g = input_grad, x = input_x\noutput_y = 0 if abs(x) <= lambd, else g",
    gradient=Gradient("softshrink", grad="input_grad", x="input_x"),
    refusals=(Refusal("lambd < 0", lambda a: a["lambd"] < 0, {"lambd": -0.5}),),
    boundaries={"input_x": ("lambd", lambda a: -a["lambd"])},
    specials=_SHRINK_SPECIALS,
    variants=(_NARROW_LAMBD,),
    example=_EXAMPLE,
)
def soft_shrink_grad(g: Array, x: Array, *, lambd: float) -> Array:
    """Pass the gradient where abs(x) exceeds lambd, or x is NaN.

    lambd is compared as float32, whatever the dtype of x.
    """
    return _shrunk(g, x, lambd)


def _through_float32(g: Array, x: Array, *, threshold: float) -> Array:
    passed = np.where(as_computed(x) <= threshold, 0, as_computed(g))
    return passed if holds_floats(g) else np.minimum(passed, 2**31 - 1)


@elementwise(
    Input("gradOutput", _G),
    Input("self", _X, domain=(-3, 3)),
    outputs=("out",),
    dtypes=(*FLOATS, "int8", "uint8", "int32"),
    attrs=(Attr("threshold", "float", 1.0, "The threshold.", samples=(0.7, 0.3, 0.0, -1.5)),),
    broadcast=True,
    family="gradient",
    formula="g = gradOutput, x = self\nout = 0 if x <= threshold, else g",
    gradient=Gradient("threshold_v2", grad="gradOutput", x="self"),
    boundaries={"self": ("threshold",)},
    specials=(Special((inf, 1), 0), Special((5, nan), 5)),
    variants=(
        Variant(
            "through_float32",
            "Integers are rounded to float32 on the way, as in CANN's kernel.",
            _through_float32,
        ),
    ),
    example=_EXAMPLE,
)
def threshold_grad_v2_d(g: Array, x: Array, *, threshold: float) -> Array:
    """Pass the gradient where x exceeds the threshold, or is NaN. The default threshold is 1."""
    return np.where(x <= np.float64(threshold), 0, g)
