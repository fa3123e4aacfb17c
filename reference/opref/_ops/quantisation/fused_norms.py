"""A residual addition, an RMS norm and a quantisation, in one pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import as_returned, may_round
from opref._families.plain import plain
from opref._ops.quantisation._blocks import count_of, largest_sizes
from opref._ops.quantisation._calls import NEGATIVE_BLOCK, along_last_axis, arranged, typed
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    SATURATE,
    code_limits,
    encoded,
    encoded_at,
    fitted_scale,
    power_scale,
)
from opref._ops.quantisation.dynamic import DEGENERATE, DST_TYPE, MIN_SCALE, NEGATIVE_FLOOR
from opref._ops.quantisation.microscaled import MX_ELEMENTS, SCALE_RULES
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
    Signature,
    Spec,
    Variant,
)
from opref.dimensions import Role

_INPUTS = (
    Input("x", "The values. Each row along the last axis is a token."),
    Input("residual", "With the shape of x."),
    Input("gamma", "A factor for each column."),
)
_BETA = Input("beta", "A term for each column.", optional=True, domain=(-0.5, 0.5))
_SUM = Output("r", "The sum, correctly rounded, which is the next layer's residual.")
_EPSILON = Attr("epsilon", "float", 1e-6, "Added to the mean square.", samples=(1e-5, 0.1))
_NORM = "r = x + residual\nv = r / sqrt(mean(r**2) + epsilon) * {} + beta, over each row"
_ROLES: dict[str, Role] = {"N": "reduced"}
_ROUNDINGS = {
    "rounded_sum": "The norm is that of {} as it is returned, as in vLLM's CUDA kernel.",
    "rounded_norm": "The norm may be rounded to the dtype of x, before and after gamma.",
    "rounded_steps": "Both of the above, as in a chain of separate operators.",
}


def rounding_variants(function: Callable[..., Any], total: str = "r") -> tuple[Variant, ...]:
    """`total` is the name of the output that holds the sum."""
    return tuple(
        Variant(name, doc.format(total), partial(function, rounds=name))
        for name, doc in _ROUNDINGS.items()
    )


def rms_normalised(r: Any, gamma: Any, beta: Any, epsilon: float, rounds: str, output: int) -> Any:
    """`output` is the place of r among the outputs."""

    def narrowed(x: Any) -> Any:
        return may_round(x) if rounds in ("rounded_norm", "rounded_steps") else x

    r = as_returned(r, output) if rounds in ("rounded_sum", "rounded_steps") else r
    squares = np.square(r).sum(-1, keepdims=True) / max(r.shape[-1], 1)
    values = narrowed(narrowed(r / np.sqrt(squares + epsilon)) * gamma)
    return values if beta is None else narrowed(values + beta)


def check_rows(x: Spec, residual: Spec, **rows: Spec | None) -> None:
    if not x.shape or residual.shape != x.shape:
        both = f"{x.shape} and {residual.shape}"
        raise Refused(f"x and residual must have one shape of rank 1 or more, but are {both}")
    for name, row in rows.items():
        if row and row.shape != x.shape[-1:]:
            raise Refused(f"{name} is {row.shape}, but a row of x is {x.shape[-1:]}")


def _shapes(
    x: Spec, residual: Spec, gamma: Spec, beta: Spec | None, *, block_size: int, **_: Any
) -> list[Shape]:
    check_rows(x, residual, gamma=gamma, beta=beta)
    blocks = (count_of(x.shape[-1], block_size),) if block_size else ()
    return [x.shape, (*x.shape[:-1], *blocks), x.shape]


def _signatures(scale: str, codes: tuple[str, ...], *, optional: bool) -> list[Signature]:
    return [
        Signature(s.inputs, s.outputs, {**s.attrs, "scale_type": scale}, optional)
        for s in typed("dst_type", f"T T T T -> Q {scale} T", Q=codes, T=FLOATS)
    ]


def _dynamic(
    x: Any, residual: Any, gamma: Any, beta: Any, *, call: Call, rounds: str = "", **attrs: Any
) -> Any:
    r, dtype, size = x + residual, attrs["dst_type"], attrs["block_size"]
    gamma = gamma + attrs["gamma_offset"] if attrs["gamma_offset"] else gamma
    values = rms_normalised(r, gamma, beta, attrs["epsilon"], rounds, 2)
    rows = (1,) * (x.ndim - 1)
    largest = largest_sizes(values, (*rows, size or None))
    if attrs["scale_type"] == "float32":
        scale, given = fitted_scale(largest, code_limits(dtype)[1], 1, floor=attrs["min_scale"])
    else:
        scale, given = power_scale(largest, dtype, attrs["scale_rule"], 1)
    codes = encoded_at(values, given, (*rows, size or 1), dtype)
    return codes, scale.reshape(call.outputs[1].shape), r


_FORMS = (
    Form("... N, ... N, N, None", roles=_ROLES),
    Form("... N, ... N, N, N", roles=_ROLES, name="beta"),
    Form("T N, T N, N, None", roles=_ROLES, name="groups", attrs={"block_size": 128}),
    Form("T N, T N, N, N", roles=_ROLES, name="blocks", attrs={"block_size": 32}),
)


@plain(
    *_INPUTS,
    _BETA,
    outputs=[
        Output("y", "The codes, with the shape of x."),
        Output("scale", "One for each token, or with block_size a last axis of them."),
        _SUM,
    ],
    signatures=(
        *_signatures("float32", ("int8", "float8_e4m3fn"), optional=False),
        *_signatures("float8_e8m0", MX_ELEMENTS[::2], optional=True),
    ),
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    reduces=along_last_axis("x", "residual"),
    attrs=(
        _EPSILON,
        DST_TYPE,
        Attr("block_size", "int", 0, "How many columns share a scale; 0 is the whole token."),
        Attr("gamma_offset", "float", 0.0, "Added to gamma. It is 1 in Gemma.", samples=(1.0,)),
        MIN_SCALE,
        Attr("scale_type", "dtype", "float32", "With float8_e8m0, the scales are mx_quant's."),
        Attr("scale_rule", "str", "floor", "As in mx_quant, for those scales.", SCALE_RULES),
    ),
    refusals=(NEGATIVE_BLOCK, NEGATIVE_FLOOR),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        f"{_NORM.format('(gamma + gamma_offset)')}\n"
        "q = the greatest value of dst_type\n"
        f"{SATURATE}\n"
        "scale = max(max(abs(v)) / q, min_scale), over each block\n"
        "y = saturate(v / scale)"
    ),
    bound=f"{GIVEN_SCALE} {CODES} {DEGENERATE}",
    constraints=("x and residual have one shape. gamma and beta are as long as its last axis.",),
    variants=rounding_variants(_dynamic),
    example=Example(([[1, 2, 3, 4]], [[0, -4, 0.5, 1]], [1, 1, 2, 0.5], None)),
)
def add_rms_norm_quant(
    x: Any, residual: Any, gamma: Any, beta: Any, *, call: Call, **attrs: Any
) -> Any:
    """Add a residual, normalise each token by its root mean square, and quantise it dynamically.

    The last step is dynamic_quant, or mx_quant if scale_type says so. The norm is that of the
    unrounded sum. CANN's operator of this name is given its scales, and has other inputs and
    outputs: it is add_rms_norm_static_quant here, and its rows are read as that.
    """
    return _dynamic(x, residual, gamma, beta, call=call, **attrs)


def _static_shapes(x: Spec, residual: Spec, gamma: Spec, *more: Any, **_: Any) -> list[Any]:
    names = ("scales1", "scales2", "zero_points1", "zero_points2")
    entries = {n: s for n, s in zip(names, more, strict=False) if s and s.shape != (1,)}
    check_rows(x, residual, gamma=gamma, beta=more[-1], **entries)
    return [x.shape, x.shape if more[1] else None, x.shape]


def static_codes(values: Any, scale: Any, zero: Any, dtype: str, divides: bool) -> Any:
    scaled = values / scale if divides else values * scale
    return encoded(scaled if zero is None else scaled + zero, dtype)


def _static(
    x: Any, residual: Any, gamma: Any, *more: Any, call: Call, rounds: str = "", **attrs: Any
) -> Any:
    scales1, scales2, zero_points1, zero_points2, beta = more
    r = x + residual
    values = rms_normalised(r, gamma, beta, attrs["epsilon"], rounds, len(call.outputs) - 1)
    codes = partial(static_codes, values, dtype=attrs["dst_type"], divides=attrs["div_mode"])
    second = None if scales2 is None else codes(scales2, zero_points2)
    return codes(scales1, zero_points1), second, r


_STATIC_FORMS = (
    Form("... N, ... N, N, N, N, N, N, N", roles=_ROLES),
    Form("... N, ... N, N, 1, None, None, None, None", roles=_ROLES, name="tensor"),
)


@plain(
    *_INPUTS,
    Input("scales1", "For each column, or one for all.", domain=(2**-6, 2**-3)),
    Input("scales2", "Likewise, for y2.", optional=True, domain=(2**-6, 2**-3)),
    Input("zero_points1", "For each column, or one for all.", optional=True, domain=(-5, 5)),
    Input("zero_points2", "Likewise, for y2.", optional=True, domain=(-5, 5)),
    _BETA,
    outputs=[
        Output("y1", "The codes, with the shape of x."),
        Output("y2", "A second set of codes, if there is scales2.", optional=True),
        _SUM,
    ],
    signatures=typed(
        "dst_type",
        "T T T float32 float32 int32 int32 T -> Q Q T",
        Q=("int8", "float8_e4m3fn"),
        T=FLOATS,
    ),
    shapes=_static_shapes,
    arrange=arranged(_STATIC_FORMS),
    forms=_STATIC_FORMS,
    reduces=along_last_axis("x", "residual"),
    attrs=(
        Attr("axis", "int", -1, "The axis that the scales run along.", (-1,)),
        _EPSILON,
        Attr("div_mode", "bool", True, "If False, the norm is multiplied by the scales."),
        DST_TYPE,
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        f"{_NORM.format('gamma')}\n{SATURATE}\n"
        "f(s) = v / s if div_mode, else v * s\n"
        "y1 = saturate(f(scales1) + zero_points1)\n"
        "y2 = saturate(f(scales2) + zero_points2)"
    ),
    bound=CODES,
    constraints=(
        "x and residual have one shape. gamma and beta are as long as its last axis, and so are "
        "the scales and zero points, unless they have the shape (1,).",
    ),
    variants=rounding_variants(_static),
    cann_name="add_rms_norm_quant",
    example=Example(([[1, 2, 3, 4]], [[0, -4, 0.5, 1]], [1, 1, 2, 0.5], [0.02], *[None] * 4)),
)
def add_rms_norm_static_quant(
    x: Any, residual: Any, gamma: Any, *more: Any, call: Call, **attrs: Any
) -> Any:
    """Add a residual, normalise each token by its root mean square, and quantise at given scales.

    It has the inputs, attributes and outputs of CANN's add_rms_norm_quant, which adds the zero
    points before it rounds.
    """
    return _static(x, residual, gamma, *more, call=call, **attrs)
