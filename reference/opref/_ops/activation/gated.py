"""The gated activations of a transformer's feed-forward layer."""

import math
from typing import Any

import numpy as np

from opref._ops._products import ANY_ORDER
from opref._ops.activation._gating import ACTIVATIONS, gated, rounded_first, with_bias
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Refusal,
    elementwise,
    operator,
    signatures,
)

_FUNCTION = (
    Attr("activation", "str", "silu", "The function of the gate.", ACTIVATIONS),
    Attr("alpha", "float", 1.0, "Scales the argument of silu's sigmoid.", samples=(1.702,)),
)
_ACTIVATE = (
    "f(v) = v * sigmoid(alpha * v) if activation is 'silu'\n"
    "f(v) = v * (1 + erf(v / sqrt(2))) / 2 if activation is 'gelu'\n"
    "f(v) = gelu(v) if activation is 'gelu_tanh'\n"
    "f(v) = max(v, 0) if activation is 'relu'"
)
_BOUND = (
    "That of the activation, as in swish and gelu_v2, and 3u relatively for the product. A kernel "
    f"may first round the activation to the tensors' dtype, as vLLM's does. {ANY_ORDER} "
    "Such an infinity leaves the result unspecified where the activation is within its bound of 0."
)


def _estimate(a: Array, b: Array, call: Call, bias: float = 0.0) -> Estimate:
    activation, alpha = call.attrs["activation"], call.attrs["alpha"]
    return rounded_first(
        with_bias(a, b, activation, alpha, bias),
        b + bias,
        call.outputs[0].dtype,
        lambda: gated(a, np.ones(()), activation, alpha).value,
    )


@operator(
    Input("x", "The gate and the linear part, together along the last axis.", domain=(-8, 8)),
    outputs=[Output("y", "With half as many columns.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes="... 2*D -> ... D",
    attrs=(
        *_FUNCTION,
        Attr("activate_left", "bool", True, "The gate comes first.", aliases=("activateLeft",)),
        Attr("interleaved", "bool", False, "The two parts take turns, and are no halves."),
        Attr("limit", "float", math.inf, "Both parts are clipped to it first.", samples=(7.0, 1.5)),
        Attr("bias", "float", 0.0, "Added to the linear part once it is clipped.", samples=(1.0,)),
    ),
    refusals=(Refusal("limit <= 0, or NaN", lambda a: not a["limit"] > 0, {"limit": 0.0}),),
    family="activation",
    formula=(
        "p = x[2 * i] if interleaved, else the first half of x\n"
        "q = x[2 * i + 1] if interleaved, else the second half\n"
        "a = p if activate_left, else q\n"
        "b = q if activate_left, else p\n"
        f"{_ACTIVATE}\n"
        "y = f(min(a, limit)) * (min(max(b, -limit), limit) + bias)"
    ),
    bound=_BOUND,
    boundaries={"x": (-100, -11, 0, 11, 100)},
    example=Example(([[-1, 1, 2, 2], [0, 3, 5, -1]],)),
)
def gated_activation(x: Array, *, call: Call, limit: float, bias: float, **attrs: Any) -> Estimate:
    """Activate one half of each row, and multiply it by the other.

    By default it is swi_glu, as in Llama. Gemma has gelu_tanh. gpt-oss is interleaved, with an
    alpha of 1.702, a limit of 7 and a bias of 1. CANN's GeGLU picks its side by activateLeft.
    """
    parts = (x[..., 0::2], x[..., 1::2]) if attrs["interleaved"] else np.split(x, 2, -1)
    a, b = parts if attrs["activate_left"] else parts[::-1]
    return _estimate(np.minimum(a, limit), np.clip(b, -limit, limit), call, bias)


@elementwise(
    Input("a", "The gate.", domain=(-8, 8)),
    Input("b", "The linear part, with the shape of a."),
    attrs=_FUNCTION,
    family="activation",
    formula=f"{_ACTIVATE}\ny = f(a) * b",
    bound=_BOUND,
    boundaries={"a": (-100, -11, 0, 11, 100)},
)
def gated_product(a: Array, b: Array, *, call: Call, **_: Any) -> Estimate:
    """Activate one tensor, and multiply it by another.

    It is gated_activation with the two parts apart, as ONNX's SwiGLU and GeGLU take them.
    """
    return _estimate(a, b, call)
