"""CANN's quantisers that multiply by a given scale."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opref._families.marks import may_round
from opref._families.plain import plain
from opref._ops._axes import axis_of
from opref._ops.quantisation._ascend import (
    BYTE_FLOATS,
    NO_NAN,
    ROWS,
    SATURATE,
    coded,
    dst_type,
    round_mode,
    saturated,
)
from opref._ops.quantisation._calls import along_last_axis, arranged, typed
from opref._ops.quantisation._codes import NEAR_CODES, Rounding
from opref.declare import (
    FLOATS,
    Attr,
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
from opref.dtypes import is_float

_X = Input("x", "The values.", domain=(-8, 8))
_Y = Output("y", "The codes, with the shape of x.")
_SQRT_MODE = Attr("sqrt_mode", "bool", False, "The scale is applied twice.")
_MODES: dict[str, Rounding] = {"round": "rint", "floor": "floor", "ceil": "ceil", "trunc": "trunc"}
_MODE_DOC = "To the nearest, down, up or toward zero. Float codes take only the first."
_FORMULA = f"s = scale**2 if sqrt_mode, else scale\n{SATURATE}\ny = saturate(x * s + offset)"


def _signatures(pattern: str, dtypes: tuple[str, ...], nearest: str) -> list[Signature]:
    return [
        replace(s, attrs={**s.attrs, "round_mode": nearest}) if is_float(s.outputs[0]) else s
        for s in typed("dst_type", pattern, Q=("int8", "int4", *BYTE_FLOATS), T=dtypes)
    ]


def _affine(x: Any, scale: Any, offset: Any, *, half: bool = False, **attrs: Any) -> Any:
    def narrowed(values: Any) -> Any:
        return may_round(values, "float16") if half else values

    values = narrowed(narrowed(x) * scale)
    values = narrowed(values * scale) if attrs["sqrt_mode"] else values
    values = values if offset is None else narrowed(narrowed(values + offset))
    return saturated(values, attrs["dst_type"], _MODES[attrs["round_mode"].lower()])


@plain(
    _X,
    outputs=[_Y],
    signatures=_signatures("T -> Q", ("float32", "float16"), "Round"),
    shapes="... -> ...",
    attrs=(
        Attr("scale", "float", None, "The factor.", samples=(4.0, 19.3, -0.3)),
        Attr("offset", "float", None, "Added before the rounding.", samples=(1.0, -2.7)),
        _SQRT_MODE,
        Attr("round_mode", "str", "Round", _MODE_DOC, tuple(map(str.title, _MODES))),
        dst_type("int8"),
    ),
    family="quantisation",
    quantises=True,
    formula=_FORMULA,
    bound=f"{NEAR_CODES} {NO_NAN}",
    variants=(
        Variant(
            "in_float16",
            "Each step may be rounded to float16, as on the chips before the 950.",
            partial(_affine, half=True),
        ),
    ),
    example=Example(([0.25, 0.75, -3, 100],), {"scale": 2.0, "offset": 0.0}),
)
def ascend_quant(x: Any, **attrs: Any) -> Any:
    """Multiply by a scale, add an offset, and round to a narrow dtype, saturating.

    Round takes ties to even, but in hifloat8 away from zero.
    """
    return _affine(x, **attrs)


_V2_FORMS = (
    Form("... N, N, N", name="columns"),
    Form("... N, 1, None", name="tensor"),
    Form("M N, M 1, M 1", name="rows", attrs={"axis": -2}),
)


def _laid_along(scale: Shape, x: Shape, axis: int) -> Shape:
    along = axis_of("axis", axis, len(x))
    shapes = [tuple(n if i == along else 1 for i in range(len(x))) for n in (x[along], 1)]
    for shape in shapes:
        if scale in (shape, shape[along : along + 1]):
            return shape
    raise Refused(f"scale is {scale}, but must have one element or run along axis {axis} of {x}")


def _v2_shapes(x: Spec, scale: Spec, offset: Spec | None, *, axis: int, **_: Any) -> list[Shape]:
    _laid_along(scale.shape, x.shape, axis)
    if offset and offset.shape != scale.shape:
        raise Refused(f"offset is {offset.shape}, but scale is {scale.shape}")
    return [x.shape]


@plain(
    _X,
    Input("scale", "One factor, or one for each place along axis.", domain=(0.5, 4)),
    Input("offset", "Added before the rounding.", optional=True, domain=(-5, 5)),
    outputs=[_Y],
    signatures=_signatures("T T T -> Q", FLOATS, "round"),
    shapes=_v2_shapes,
    arrange=arranged(_V2_FORMS),
    forms=_V2_FORMS,
    attrs=(
        _SQRT_MODE,
        Attr("round_mode", "str", "round", _MODE_DOC, tuple(_MODES)),
        dst_type("int8"),
        Attr("axis", "int", -1, "The axis that scale runs along."),
    ),
    family="quantisation",
    quantises=True,
    formula=_FORMULA,
    bound=f"{NEAR_CODES} {NO_NAN}",
    constraints=("scale has rank 1 or that of x. offset has the shape of scale.",),
    example=Example(([[0.25, 0.75], [-3, 100]], [2, 4], [0, 1])),
)
def ascend_quant_v2(x: Any, scale: Any, offset: Any, *, axis: int, **attrs: Any) -> Any:
    """As ascend_quant, with tensors for the scale and the offset.

    A negative axis counts from the end.
    """
    shape = _laid_along(scale.shape, x.shape, axis)
    return _affine(
        x, scale.reshape(shape), None if offset is None else offset.reshape(shape), **attrs
    )


_MAX_FORMS = (Form("... N, 1", roles=ROWS),)


@plain(
    _X,
    Input("scale", "The factor.", scalar=True, domain=(0.5, 60)),
    outputs=[_Y, Output("amax", "The greatest size in x, of shape (1,).")],
    signatures=coded("T float32 -> Q T", Q=BYTE_FLOATS, T=FLOATS),
    shapes=lambda x, _, **__: [x.shape, (1,)],
    arrange=arranged(_MAX_FORMS),
    forms=_MAX_FORMS,
    reduces=along_last_axis("x"),
    attrs=(round_mode(), dst_type("float8_e5m2")),
    family="quantisation",
    quantises=True,
    formula=f"{SATURATE}\ny = saturate(x * scale)\namax = max(abs(x))",
    bound=f"{NEAR_CODES} {NO_NAN} amax is exact, and 0 for no elements.",
    example=Example(([0.3, -5, 1], [2])),
)
def quant_max(x: Any, scale: Any, *, dst_type: str, **_: Any) -> Any:
    """Quantise at a given scale, and report the greatest size, from which the next scale follows.

    This is the delayed scaling of float8 training. No elements give an amax of 0.
    """
    return saturated(x * scale.reshape(-1)[0], dst_type), np.abs(x).max(initial=0).reshape(1)
