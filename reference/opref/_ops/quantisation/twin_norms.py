"""CANN's norms of a sum that feed two quantisers."""

from collections.abc import Iterator
from typing import Any

from opref._families.elementwise import common_shape
from opref._families.forms import folding
from opref._families.plain import plain
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation import residual_norms as residual
from opref._ops.normalisation.rms_norm import gamma_axes
from opref._ops.quantisation._blocks import largest_sizes
from opref._ops.quantisation._calls import along_last_axis, typed
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    SATURATE,
    code_limits,
    encoded_at,
    fitted_scale,
)
from opref._ops.quantisation.dynamic import DEGENERATE, DST_TYPE
from opref._ops.quantisation.fused_norms import (
    check_rows,
    rms_normalised,
    rounding_variants,
    static_codes,
)
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    signatures,
)

_FACTORS = (2**-5, 2**-2)  # as divisors, they spread a norm over most codes
_STATIC = {"quant_mode": "static"} | residual.WITH_SUM


def _place(call: Call, name: str) -> int | None:
    """That of an output among those which the call has."""
    return next((i for i, part in enumerate(call.outputs.parts) if part.name == name), None)


def _dynamic(call: Call, values: Any, smooth: Any, axes: int, dtype: str, *names: str) -> Any:
    """The outputs `names`: the codes, and a scale that the last so many axes share."""
    of_codes, of_scale = (_place(call, name) for name in names)
    if of_codes is None and of_scale is None:
        return None, None
    values, top = values if smooth is None else values * smooth, code_limits(dtype)[1]
    largest = largest_sizes(values, (*[1] * (values.ndim - axes), *[None] * axes))
    if of_scale is None:  # the codes then carry the doubt about their scale
        return encoded_at(values, largest / top, (1,) * values.ndim, dtype), None
    fitted, given = fitted_scale(largest, top, of_scale)
    codes = encoded_at(values, given, (1,) * values.ndim, dtype)
    return codes, fitted.reshape(call.outputs[of_scale].shape)


def _rms_shapes(
    x1: Spec,
    x2: Spec,
    gamma: Spec,
    smooth1: Spec | None,
    smooth2: Spec | None,
    beta: Spec | None,
    *,
    output_mask: tuple[int, ...],
    **_: Any,
) -> list[Shape | None]:
    common_shape({"x1": x1, "x2": x2})
    check_rows(x1, x2, gamma=gamma, smooth_scale1=smooth1, smooth_scale2=smooth2, beta=beta)
    first, second = output_mask or (True, bool(smooth1 and smooth2))
    if (smooth1 and not first) or (smooth2 and not second):
        raise Refused("a smoothing scale is given for an output that the call does not have")
    codes = [x1.shape if wanted else None for wanted in (first, second)]
    return [*codes, x1.shape, *(shape and shape[:-1] for shape in codes)]


def _rms_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1:
        row = shape[-1:]
        for more in ((row, row, row), (row, None, None), (None, None, None)):
            yield Sample((shape, shape, row, *more))
        for mask in ((0, 1), (1, 1)):
            yield Sample((shape, shape, row, None, row, None), {"output_mask": mask})


def _rms(x1: Any, x2: Any, gamma: Any, *more: Any, call: Call, rounds: str = "", **a: Any) -> Any:
    smooth1, smooth2, beta = more
    x, place = x1 + x2, _place(call, "x")
    assert place is not None
    values = rms_normalised(x, gamma, beta, a["epsilon"], rounds, place)
    y1, scale1 = _dynamic(call, values, smooth1, 1, a["dst_type"], "y1", "scale1")
    y2, scale2 = _dynamic(call, values, smooth2, 1, a["dst_type"], "y2", "scale2")
    return y1, y2, x, scale1, scale2


def _is_no_mask(attrs: Any) -> bool:
    return attrs["output_mask"] not in ((), (1, 0), (0, 1), (1, 1))


@plain(
    Input("x1", "The values. Each row along the last axis is a token."),
    Input("x2", "With the shape of x1."),
    Input("gamma", "A factor for each column."),
    Input("smooth_scale1", "A further factor for each column, for y1.", optional=True),
    Input("smooth_scale2", "Likewise, for y2.", optional=True),
    Input("beta", "A term for each column.", optional=True, domain=(-0.5, 0.5)),
    outputs=[
        Output("y1", "The codes, with the shape of x1.", optional=True),
        Output("y2", "A second set of codes.", optional=True),
        Output("x", "The sum, correctly rounded."),
        Output("scale1", "That of y1, for each token.", optional=True),
        Output("scale2", "That of y2, for each token.", optional=True),
    ],
    signatures=typed(
        "dst_type",
        "T T T T T T -> Q Q T float32 float32",
        Q=("int8", "float8_e4m3fn", "float8_e5m2", "hifloat8", "int4"),
        T=FLOATS[1:],
    ),
    shapes=_rms_shapes,
    arrange=_rms_calls,
    forms=(
        folding("M R, M R, R, R, R, R"),
        folding("M R, M R, R, None, None, None", "single"),
    ),
    reduces=along_last_axis("x1", "x2"),
    attrs=(
        Attr("epsilon", "float", 1e-6, "Added to the mean square.", samples=(1e-5, 0.1)),
        Attr(
            "output_mask",
            "ints",
            (),
            "Two flags, for y1 and y2. With none there is y1, and y2 if both are smoothed.",
        ),
        DST_TYPE,
    ),
    refusals=(
        Refusal("a mask that is not two flags, with one set", _is_no_mask, {"output_mask": (0, 0)}),
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "x = x1 + x2\n"
        "v = x / sqrt(mean(x**2) + epsilon) * gamma + beta, over each row\n"
        f"q = the greatest value of dst_type\n{SATURATE}\n"
        "scale1 = max(abs(v * smooth_scale1)) / q, y1 = saturate(v * smooth_scale1 / scale1)\n"
        "scale2 = max(abs(v * smooth_scale2)) / q, y2 = saturate(v * smooth_scale2 / scale2)"
    ),
    bound=f"{GIVEN_SCALE} {CODES} {DEGENERATE}",
    constraints=(
        "x1 and x2 have one shape. The other inputs are as long as its last axis.",
        "A smoothing scale needs its output.",
    ),
    variants=rounding_variants(_rms, "x"),
    example=Example(([[1, 2, 3, 4]], [[0, -4, 0.5, 1]], [1, 1, 2, 0.5], None, None, None)),
)
def add_rms_norm_dynamic_quant(*inputs: Any, call: Call, **attrs: Any) -> Any:
    """Add a residual, apply rms_norm, and quantise each token dynamically, once or twice.

    Each set of codes is that of dynamic_quant, with a smoothing scale of its own.
    """
    return _rms(*inputs, call=call, **attrs)


def _layer_shapes(x1: Spec, x2: Spec, gamma: Spec, beta: Spec, *more: Any, **attrs: Any) -> Any:
    bias, scales1, scales2, *_ = more
    residual.statistics_shape({"x1": x1, "x2": x2}, gamma, beta, bias)
    names = ("scales1", "scales2", "zero_points1", "zero_points2")
    for name, spec in zip(names, more[1:], strict=True):
        if spec and spec.shape not in (gamma.shape, (1,)):
            raise Refused(f"{name} must have the shape {gamma.shape} or (1,), not {spec.shape}")
    is_static = attrs["quant_mode"] == "static"
    if not scales1 and (is_static or scales2):
        raise Refused("scales1 must be given for a static call, and beside scales2")
    slices = None if is_static else x1.shape[: -len(gamma.shape)]
    second, total = (x1.shape if x else None for x in (scales2, attrs["additional_output"]))
    return [x1.shape, second, total, slices, slices if scales2 else None]


def _layer_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1:
        row = shape[-1:]
        sum_of = (shape, shape, row, row)
        yield Sample((*sum_of, row, row, row, None, None), residual.WITH_SUM)
        yield Sample((*sum_of, *[None] * 5))
        yield Sample((*sum_of, *[row] * 5), _STATIC)
        yield Sample((*sum_of, shape, row, None, None, None), _STATIC | {"div_mode": False})


@plain(
    Input("x1"),
    Input("x2"),
    residual.GAMMA,
    residual.BETA,
    residual.BIAS,
    Input("scales1", "The scale of y1, or its smoothing factor.", optional=True, domain=_FACTORS),
    Input("scales2", "Likewise, for y2.", optional=True, domain=_FACTORS),
    Input("zero_points1", "Read only by a static call.", optional=True, domain=(-5, 5)),
    Input("zero_points2", "Likewise, for y2.", optional=True, domain=(-5, 5)),
    outputs=[
        Output("y1", "The codes, with the shape of x1."),
        Output("y2", "A second set of codes, if there is scales2.", optional=True),
        Output("x", "The sum, if additional_output is set.", optional=True),
        Output("out_scales1", "That of y1 for each slice, in a dynamic call.", optional=True),
        Output("out_scales2", "Likewise, for y2.", optional=True),
    ],
    signatures=(
        *signatures("T T T T T T T T T -> int8 int8 T F F", T=FLOATS, F=("float32",)),
        *signatures("T T T T T F F F F -> int8 int8 T F F", T=FLOATS[1:], F=("float32",)),
    ),
    shapes=_layer_shapes,
    arrange=_layer_calls,
    forms=(
        folding("M R, M R, R, R, R, R, R, None, None", attrs=residual.WITH_SUM),
        folding("M R, M R, R, R, R, R, R, R, R", "static", attrs=_STATIC),
    ),
    reduces=lambda call: dict.fromkeys(("x1", "x2"), gamma_axes(*call.inputs[1:3])),
    attrs=(
        Attr("quant_mode", "str", "dynamic", "Who finds the scales.", ("dynamic", "static")),
        channels.epsilon("epsilon"),
        residual.ADDITIONAL_OUTPUT,
        Attr("div_mode", "bool", True, "If False, a static call multiplies by the scales."),
    ),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "x = x1 + x2 + bias, d = x - avg(x)\n"
        "v = d / sqrt(avg(d * d) + epsilon) * gamma + beta, over each slice\n"
        f"{SATURATE}\n"
        "f(s) = v / s if div_mode, else v * s\n"
        "If quant_mode is 'static':\n"
        "y1 = saturate(f(scales1) + zero_points1), y2 = saturate(f(scales2) + zero_points2)\n"
        "If quant_mode is 'dynamic':\n"
        "out_scales1 = max(abs(v * scales1)) / 127, y1 = saturate(v * scales1 / out_scales1)\n"
        "out_scales2 = max(abs(v * scales2)) / 127, y2 = saturate(v * scales2 / out_scales2)"
    ),
    bound=f"{GIVEN_SCALE} {CODES} {DEGENERATE}",
    constraints=(
        residual.SUM_RULE,
        "The scales and zero points have the shape of gamma, or the shape (1,).",
        "A static call needs scales1, and so does one with scales2.",
    ),
    example=Example(([[1, 2, 3, 4]], [[0, -4, 0.5, 1]], [1, 1, 2, 0.5], [0] * 4, *[None] * 5)),
)
def add_layer_norm_quant(x1: Any, x2: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    """Apply add_layer_norm, and quantise the result to int8, once or twice."""
    gamma, beta, bias, scales1, scales2, zero_points1, zero_points2 = more
    x = x1 + x2 if bias is None else x1 + x2 + bias
    values = residual.layer_normalised(x, gamma, beta, attrs["epsilon"])[0]
    if attrs["quant_mode"] == "dynamic":
        y1, first = _dynamic(call, values, scales1, gamma.ndim, "int8", "y1", "out_scales1")
        y2, second = _dynamic(call, values, scales2, gamma.ndim, "int8", "y2", "out_scales2")
        return y1, y2, x, first, second
    y1, y2 = (
        None if scale is None else static_codes(values, scale, zero, "int8", attrs["div_mode"])
        for scale, zero in ((scales1, zero_points1), (scales2, zero_points2))
    )
    return y1, y2, x, None, None
