"""CANN's operators that quantise new keys or values and write them into a cache."""

import math
from typing import Any

import numpy as np

from opref._families.marks import as_returned, unspecified
from opref._families.plain import plain
from opref._families.steps import or_between
from opref._ops._axes import axis_of
from opref._ops.quantisation._ascend import (
    BYTE_FLOATS,
    HALVES,
    NO_NAN,
    ROWS,
    SATURATE,
    round_mode,
    saturated,
    whole_numbers,
    with_rounding,
)
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import (
    CODES,
    GIVEN_SCALE,
    LEAST_NORMAL,
    NEAR_CODES,
    encoded,
    encoded_at,
)
from opref.declare import (
    Array,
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

_VAR = Input("var", "The cache, with the batch first.", domain=(-100, 100))
_INDICES = Input(
    "indices",
    "For each update its start along axis, or its place in the batch and then its start.",
    distinct=True,
)
_UPDATES = Input("updates", "Shaped like var, but it may be shorter along axis and the batch.")
_UPDATED = Output("var_out", "var with the new codes.", updates="var")
_REDUCE = Attr("reduce", "str", "update", "Each of these replaces.", ("update", "none", ""))
_PLACES = (
    "axis is neither the first nor the last. indices is (B,) or (B, 2), for B updates.",
    "If an update leaves the cache or overlaps another, all results are unspecified.",
)
_FITS = "1 <= U <= S and D >= 1"


def _check_update(var: Spec, indices: Spec, updates: Spec, axis: int) -> None:
    along = axis_of("axis", axis, len(var.shape))
    if along in (0, len(var.shape) - 1):
        raise Refused(f"the attribute axis is {axis}, but must be an inner axis of {var.shape}")
    pairs = enumerate(zip(updates.shape, var.shape, strict=False))
    fits = all(new <= old if i in (0, along) else new == old for i, (new, old) in pairs)
    if not fits or len(updates.shape) != len(var.shape):
        raise Refused(f"updates is {updates.shape}, which does not fit into {var.shape}")
    if indices.shape not in (updates.shape[:1], (updates.shape[0], 2)):
        raise Refused(f"indices is {indices.shape}, but there are {updates.shape[0]} updates")


def _drawing_starts(indices: int, updates: int) -> Any:
    """A `prepare` for the inputs at these positions. Each update has a place in the batch."""

    def prepare(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
        var, new, axis = inputs[0].shape, inputs[updates].shape, call.attrs["axis"]
        starts = rng.integers(0, var[axis] - new[axis] + 1, new[0])
        if inputs[indices].ndim == 2:
            starts = np.stack([rng.choice(var[0], new[0], replace=False), starts], -1)
        return [*inputs[:indices], starts, *inputs[indices + 1 :]]

    return prepare


def _rows(var: Shape, indices: Any, updates: Shape, axis: int) -> tuple[Array, bool]:
    """The row of the cache that each row of the updates replaces, and whether that is valid."""
    given = whole_numbers(indices)
    batches, starts = given.T if given.ndim == 2 else (np.arange(len(given)), given)
    inside = np.clip(batches, 0, var[0] - 1), np.clip(starts, 0, var[axis] - updates[axis])
    places, along = list(np.indices(updates[:-1], sparse=True)), axis % len(var)
    places[along] = places[along] + inside[1][places[0]]
    places[0] = inside[0][places[0]]
    rows = np.ravel_multi_index(places, var[:-1]).ravel()
    is_inside = np.array_equal(inside, (batches, starts))
    return rows, is_inside and np.unique(rows).size == rows.size


def _replaced(old: Any, rows: Array, new: Any) -> Any:
    """`old` with the rows of the matrix `new` in place of those."""
    count = old.size // new.shape[1]
    sources = np.arange(count)
    sources[rows] = count + np.arange(rows.size)
    both = np.concatenate([old.reshape(count, new.shape[1]).astype(np.float64), new])
    return both[sources].reshape(old.shape)


def _static_shapes(
    var: Spec, indices: Spec, updates: Spec, scale: Spec, zero: Spec | None, **attrs: Any
) -> list[Shape]:
    _check_update(var, indices, updates, attrs["axis"])
    if attrs["quant_axis"] not in (-1, len(var.shape) - 1):
        raise Refused("the attribute quant_axis must be the last axis")
    if any(each and each.size != var.shape[-1] for each in (scale, zero)):
        raise Refused(f"quant_scales and quant_zero_points must have {var.shape[-1]} elements")
    return [var.shape]


_STATIC_FORMS = (
    Form("B S D, B, B U D, D, D", _FITS),
    Form("B S D, K 2, K U D, D, None", f"{_FITS} and K <= B", name="batches"),
)
_CACHES = ("int8", *BYTE_FLOATS)


@plain(
    _VAR,
    _INDICES,
    _UPDATES,
    Input("quant_scales", "One for each column.", domain=(2**-6, 2**-3)),
    Input("quant_zero_points", "One for each column.", optional=True, domain=(-5, 5)),
    outputs=[_UPDATED],
    signatures=[
        with_rounding(each)
        for pattern in ("Q I float16 float32 int32 -> Q", "Q I bfloat16 bfloat16 bfloat16 -> Q")
        for each in signatures(pattern, Q=_CACHES, I=("int32", "int64"))
    ],
    shapes=_static_shapes,
    arrange=arranged(_STATIC_FORMS),
    forms=_STATIC_FORMS,
    attrs=(
        _REDUCE,
        Attr("axis", "int", -2, "The axis of the sequence."),
        Attr("quant_axis", "int", -1, "The axis that the scales run along, which is the last."),
        Attr("reciprocal_scale", "bool", False, "The scale multiplies, and does not divide."),
        round_mode(),
    ),
    prepare=_drawing_starts(1, 2),
    family="quantisation",
    quantises=True,
    formula=(
        "v = updates * quant_scales if reciprocal_scale, else updates / quant_scales\n"
        f"{SATURATE}\n"
        "var_out = var, with saturate(v + quant_zero_points) in the places that indices give"
    ),
    bound=f"{NEAR_CODES} {NO_NAN} The rest of the cache keeps its values.",
    constraints=_PLACES,
    example=Example(([[[1, 1], [2, 2], [3, 3]]], [1], [[[4, -9]]], [0.5, 2], None)),
)
def quant_update_scatter(
    var: Any, indices: Any, updates: Any, scales: Any, zeros: Any, *, call: Call, **attrs: Any
) -> Any:
    """Quantise the updates at a given scale for each column, and write them into a cache."""
    rows, is_valid = _rows(var.shape, indices, updates.shape, attrs["axis"])
    values, scales = updates.reshape(rows.size, var.shape[-1]), scales.reshape(-1)
    values = values * scales if attrs["reciprocal_scale"] else values / scales
    values = values if zeros is None else values + zeros.reshape(-1).astype(np.float64)
    codes = saturated(values, call.outputs[0].dtype)
    return unspecified(_replaced(var, rows, codes), not is_valid)


def _dynamic_shapes(
    var: Spec, scale: Spec, indices: Spec, updates: Spec, smooth: Spec | None, **attrs: Any
) -> list[Shape]:
    _check_update(var, indices, updates, attrs["axis"])
    if not var.shape[-1]:
        raise Refused("the rows of var are empty")
    if scale.shape != (*var.shape[:-1], 1):
        raise Refused(f"var_scale is {scale.shape}, not {(*var.shape[:-1], 1)}")
    if smooth and smooth.size != var.shape[-1]:
        raise Refused(f"smooth_scales is {smooth.shape}, but a row is {var.shape[-1:]}")
    return [var.shape, scale.shape]


_INNER = {"axis": -2}
_DYNAMIC_FORMS = (
    Form("B S D, B S 1, B, B U D, D", _FITS, {"D": "reduced"}, attrs=_INNER),
    Form("B S D, B S 1, K 2, K U D, None", f"{_FITS} and K <= B", name="batches", attrs=_INNER),
)
_VAR_SCALE = Input("var_scale", "The scale of each row of the cache.", domain=(0.01, 1))
_NEW_SCALE = Output("var_scale_out", "var_scale with the new scales.", updates="var_scale")


@plain(
    _VAR,
    _VAR_SCALE,
    _INDICES,
    _UPDATES,
    Input("smooth_scales", "A factor for each column.", optional=True, domain=(0.25, 2)),
    outputs=[_UPDATED, _NEW_SCALE],
    signatures=signatures("int8 float32 I T T -> int8 float32", I=("int32", "int64"), T=HALVES),
    shapes=_dynamic_shapes,
    arrange=arranged(_DYNAMIC_FORMS),
    forms=_DYNAMIC_FORMS,
    attrs=(_REDUCE, Attr("axis", "int", 0, "The axis of the sequence. It must be given.")),
    prepare=_drawing_starts(2, 3),
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        f"v = updates * smooth_scales\ns = max(abs(v)) / 127, over each row\n{SATURATE}\n"
        "var_out = var, with saturate(v / s) in the places that indices give\n"
        "var_scale_out = var_scale, with s in those places"
    ),
    bound=(
        f"{GIVEN_SCALE} {CODES} A row of zeros may have any scale from 0 to 1, and one with a NaN "
        "or an infinity is unspecified. The rest of the cache keeps its values."
    ),
    constraints=(*_PLACES, "var_scale has the shape of var, with 1 as its last axis."),
    example=Example(([[[1, 1], [2, 2]]], [[[1], [1]]], [1], [[[4, -9]]], None), _INNER),
)
def dynamic_quant_update_scatter(
    var: Any, var_scale: Any, indices: Any, updates: Any, smooth: Any, *, axis: int, **_: Any
) -> Any:
    """Apply dynamic_quant to each row of the updates, and write codes and scales into a cache.

    A negative axis counts from the end.
    """
    rows, is_valid = _rows(var.shape, indices, updates.shape, axis)
    values = updates.reshape(rows.size, var.shape[-1])
    values = values if smooth is None else values * smooth.reshape(-1)
    # Kernels take the reciprocal of 127 / m, which is what they multiply by.
    largest = np.abs(values).max(-1, keepdims=True)
    scale = np.where(largest < 128 * LEAST_NORMAL, largest / 127, 1 / (127 / largest))
    scale = unspecified(or_between(scale, 0, 1, scale < LEAST_NORMAL), ~np.isfinite(largest))
    scales = unspecified(_replaced(var_scale, rows, scale), not is_valid)
    given = as_returned(scales, 1).reshape(-1, 1)[rows]
    codes = encoded_at(values, given, (1, 1), "int8")
    return unspecified(_replaced(var, rows, codes), not is_valid), scales


def _v2_shapes(x: Spec, indices: Spec, var: Spec, scale: Spec, offset: Spec) -> list[Shape]:
    if len(x.shape) < 2 or len(var.shape) < 3 or not x.shape[-1]:
        raise Refused("x needs rank 2 or more and a row that is not empty, and var rank 3 or more")
    (batch, length), width = var.shape[:2], x.shape[-1]
    if (x.size, math.prod(var.shape[2:]), indices.size) != (batch * width, width, batch):
        raise Refused(f"a cache of {var.shape} takes one row and one index for each of {batch}")
    if not scale.size == offset.size == batch * length:
        raise Refused(f"var_scale and var_offset must have {batch * length} elements")
    return [var.shape, scale.shape, offset.shape]


_V2_FORMS = (Form("B M N, B, B S 1 N, B S, B S", "N % 2 == 0 and N >= 2 and M == 1", ROWS),)
_LEAST_SCALE = 1e-12


@plain(
    Input("x", "One new row for each member of the batch."),
    Input("indices", "Where each goes. One outside the cache writes nothing.", domain=(-1, 4)),
    Input("var", "The cache: batch, sequence, and the row in any shape.", domain=(-8, 7)),
    _VAR_SCALE,
    Input("var_offset", "The offset of each row of the cache."),
    outputs=[
        _UPDATED,
        _NEW_SCALE,
        Output("var_offset_out", "var_offset with the new offsets.", updates="var_offset"),
    ],
    signatures=signatures("T int32 int4 float32 float32 -> int4 float32 float32", T=HALVES),
    shapes=_v2_shapes,
    arrange=lambda shape: arranged(_V2_FORMS)((math.prod(shape[:-1]), 1, *shape[-1:])),
    forms=_V2_FORMS,
    family="quantisation",
    quantises=True,
    joint=True,
    formula=(
        "s = max((max(x) - min(x)) / 15, 1e-12), over each row\n"
        f"z = max(x) / s - 7\n{SATURATE}\n"
        "var_out = var, with saturate(x / s - z) in the places that indices give\n"
        "var_scale_out = var_scale, with s in those places\n"
        "var_offset_out = var_offset, with z in those places"
    ),
    bound=(
        f"The offset is judged given the returned scale, and the codes given both. {CODES} A row "
        "with a NaN or an infinity is unspecified. The rest of the cache keeps its values."
    ),
    example=Example(([[[0, 3]]], [1], [[[1, 1], [2, 2]]], [[1, 1]], [[0, 0]])),
)
def dynamic_quant_update_scatter_v2(
    x: Any, indices: Any, var: Any, var_scale: Any, var_offset: Any
) -> Any:
    """Quantise one row for each sequence to int4, with an offset, and write it into a cache.

    The offset is added to a code before it is scaled: its sign is opposite to dynamic_quant_v2's.
    """
    places, length = whole_numbers(indices).ravel(), var.shape[1]
    taken = np.flatnonzero((places >= 0) & (places < length))
    rows, values = taken * length + places[taken], x.reshape(-1, x.shape[-1])[taken]
    top = values.max(-1, keepdims=True)
    span = top - values.min(-1, keepdims=True)
    scale = unspecified(np.maximum(span / 15, _LEAST_SCALE), ~np.isfinite(span))
    scales = _replaced(var_scale, rows, scale)
    given = as_returned(scales, 1).reshape(-1, 1)[rows]
    offsets = _replaced(var_offset, rows, top / given - 7)
    codes = encoded(values / given - as_returned(offsets, 2).reshape(-1, 1)[rows], "int4")
    return _replaced(var, rows, codes), scales, offsets
