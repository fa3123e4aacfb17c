"""CANN's gelu that quantises its result in the same pass."""

from typing import Any

import numpy as np

from opref._families.plain import plain
from opref._ops._math import GELU_CUBIC, GELU_SLOPE
from opref._ops.quantisation._activated import BOUND, DYNAMIC, MODE_DOC, MODES, by_token
from opref._ops.quantisation._ascend import (
    BYTE_FLOATS,
    HALVES,
    ROWS,
    anything,
    coded,
    dst_type,
    round_mode,
    saturated,
)
from opref._ops.quantisation._calls import along_last_axis, arranged
from opref.declare import (
    FLOATS,
    Attr,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
)


def _gelu_shapes(
    x: Spec, scale: Spec | None, offset: Spec | None, *, quant_mode: str, **_: Any
) -> list[Shape]:
    if len(x.shape) < (least := 2 if quant_mode == "dynamic" else 1):
        raise Refused(f"x must have rank {least} or more")
    if scale is None and (offset or quant_mode == "static"):
        raise Refused("input_offset and the static mode need input_scale")
    if scale and scale.shape not in ((1,), x.shape[-1:]):
        raise Refused(f"input_scale is {scale.shape}, not (1,) or {x.shape[-1:]}")
    if scale and offset and offset.shape != scale.shape:
        raise Refused(f"input_offset is {offset.shape}, but input_scale is {scale.shape}")
    return [x.shape, x.shape[:-1] if quant_mode == "dynamic" else (1,)]


_GELU_FORMS = (
    Form("... M N, N, None", roles=ROWS),
    Form("... M N, None, None", roles=ROWS, name="bare"),
    Form("... N, N, N", name="static", attrs={"quant_mode": "static"}),
    Form("... N, 1, None", name="tensor", attrs={"quant_mode": "static"}),
)


@plain(
    Input("x", "The values. Each row along the last axis is a token.", domain=(-4, 4)),
    Input("input_scale", "One factor, or one for each column.", optional=True, domain=(4, 30)),
    Input("input_offset", "Added in the static mode only.", optional=True, domain=(-5, 5)),
    outputs=[
        Output("y", "The codes, with the shape of x."),
        Output("out_scale", "For each token; if static, (1,) and undefined.", partial=True),
    ],
    signatures=(
        *coded("T float32 float32 -> Q float32", Q=("int8", *BYTE_FLOATS), T=FLOATS),
        *coded("T T T -> Q float32", Q=("int8", *BYTE_FLOATS), T=HALVES),
    ),
    shapes=_gelu_shapes,
    arrange=arranged(_GELU_FORMS),
    forms=_GELU_FORMS,
    reduces=along_last_axis("x"),
    attrs=(
        Attr("approximate", "str", "none", "As in gelu_v2.", ("none", "tanh")),
        Attr("quant_mode", "str", "dynamic", MODE_DOC, MODES),
        dst_type("int8"),
        round_mode(),
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "g = x * (1 + erf(x / sqrt(2))) / 2 if approximate is 'none', else gelu(x)\n"
        f"v = g * input_scale\n{DYNAMIC}\n"
        "out_scale = max(abs(v)) / q, over each token\n"
        "y = saturate(v / out_scale) if quant_mode is 'dynamic', else saturate(v + input_offset)"
    ),
    bound=BOUND,
    constraints=("The dynamic mode needs rank 2 or more, and the static one input_scale.",),
    example=Example(([[-1, 0, 1, 3]], None, None)),
)
def gelu_quant(x: Any, input_scale: Any, input_offset: Any, **attrs: Any) -> Any:
    """Apply gelu, and quantise. No elements in a token give it a dynamic scale of 0."""
    from scipy.special import ndtr  # slow to import

    if attrs["approximate"] == "tanh":
        values = x * ((1 + np.tanh(GELU_SLOPE / 2 * (x + GELU_CUBIC * x * x * x))) / 2)
    else:
        values = x * ndtr(x)
    values = values if input_scale is None else values * input_scale
    if attrs["quant_mode"] == "dynamic":
        return by_token(values, attrs["dst_type"])
    values = values if input_offset is None else values + input_offset
    return saturated(values, attrs["dst_type"]), anything((1,), x)
