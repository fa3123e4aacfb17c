"""CANN's spellings of the largest element of each window, and of its gradient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.linear_maps import values_of
from opref._families.naming import named
from opref._families.plain import plain
from opref._families.taps import first_maxima, window_maxima
from opref._families.windows import at_least
from opref._operator import Operator
from opref._ops.indexing._moving import listed
from opref._ops.pooling import _cann as cann
from opref._ops.pooling._cann import Pool
from opref._ops.pooling._geometry import CEIL_MODE
from opref._ops.pooling._layout import data_format
from opref._ops.pooling.gradients import routed
from opref._ops.pooling.maxima import maxima_of, with_indices
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Refused,
    Shape,
    Signature,
    Spec,
    Variant,
    operator,
    signatures,
)
from opref.spec import Attrs

_X = Input("x", "The images.")
_Y = Output("y", "The maxima.")
_GRAD = Input("grad", "The gradient by the forward result.")
_X_GRAD = Output("y", "The gradient by the forward input.")
_INDEX = ("int64", "int32")
_PLACES, _DILATED = (cann.PLACES.format(dilation=text) for text in ("", " * dilation"))
_FOUND = "y[i] = max(x[p])\nargmax[i] = any p with x[p] == y[i]"
_ROUTED = "y[j] = sum of grad[i] over every i with argmax[i] == j"
_LIKE_THE_RESULT = "The last two inputs have the shape of the forward result."
_EXPLICIT = (*cann.REFUSALS, at_least("pads", 0))
_WITH_BATCH = Attr("include_batch_in_index", "bool", False, "An index counts through all samples.")
_TENSORFLOW = (cann.KSIZE, cann.STRIDES, cann.padding())
_PYTORCH = (
    cann.KSIZE,
    cann.STRIDES,
    cann.pads(2, uneven=False),
    Attr("dtype", "dtype", "int32", "The dtype of argmax."),
    Attr("dilation", "ints", (1, 1), cann.DILATION, samples=((2,), (2, 1))),
    CEIL_MODE,
    data_format("NCHW"),
)
_MODES = {"padding": "SAME"}, {"padding": "VALID"}
_PADDED = {"pads": (1,)}, {"strides": (2,), "ceil_mode": True}
_IMAGE = [[[[1, 5, 2, 3]]]]
_ROW = {"ksize": (1, 2), "strides": (1,), "data_format": "NCHW"}
_VALID = {**_ROW, "padding": "VALID"}


def _maxima(x: Array, attrs: Attrs, *, keeps_nan: bool = True) -> Any:
    pool = Pool.of(x.shape, attrs)
    return pool.layout.restored(maxima_of(pool.layout.usual(x), pool.taps, keeps_nan=keeps_nan))


def _with_lists(lists: Sequence[Spec | Array], attrs: Attrs) -> Attrs:
    """The attributes, with those that are const inputs."""
    given = dict(zip(("ksize", "strides"), (tuple(listed(each)) for each in lists), strict=False))
    for name, values in given.items():
        if min(values, default=1) < 1:
            raise Refused(f"{name} is {values}, but must be positive")
    return {**attrs, **given}


def _max_pool(name: str, doc: str, *lists: Input, dtypes: Sequence[str], **fields: Any) -> Operator:
    def any_at_nan(x: Array, *lists: Array, **attrs: Any) -> Any:
        return _maxima(x, _with_lists(lists, attrs), keeps_nan=False)

    skips = "A window that holds a NaN may give anything, as when a kernel only compares."

    @operator(
        _X,
        *lists,
        outputs=[_Y],
        signatures=signatures(f"T {'int32 ' * len(lists)}-> T", T=dtypes),
        shapes=lambda x, *lists, **attrs: cann.result_shapes(x, **_with_lists(lists, attrs)),
        family="pooling",
        constraints=cann.CONSTRAINTS,
        variants=(Variant("any_at_nan", skips, any_at_nan),),
        ignored=cann.IGNORED,
        reduces=cann.over_the_image,
        **fields,
    )
    @named(name, doc)
    def max_pool(x: Array, *lists: Array, **attrs: Any) -> Any:
        return _maxima(x, _with_lists(lists, attrs))

    return max_pool


max_pool_v2 = _max_pool(
    "max_pool_v2",
    "Do as max_pool2d does, with TensorFlow's window and steps as tensors.",
    Input("ksize", cann.KSIZE.doc, const=True),
    Input("strides", cann.STRIDES.doc, const=True),
    dtypes=FLOATS,
    sliding=cann.sliding("N C {image}, 4, 4", "NCHW", *_MODES, const=("ksize", "strides")),
    attrs=(cann.padding(), data_format("NCHW")),
    formula=f"{_PLACES}\ny[i] = max(x[p])",
    example=Example((_IMAGE, [1, 1, 1, 2], [1, 1, 1, 1]), {"padding": "SAME"}),
)
max_pool_v3 = _max_pool(
    "max_pool_v3",
    "Do as max_pool2d does, with CANN's attributes.",
    dtypes=(*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "int64"),
    sliding=cann.sliding("N C {image}", "NCHW", *_PADDED),
    attrs=(
        cann.KSIZE,
        cann.STRIDES,
        cann.padding("padding_mode", "CALCULATED", given=True),
        cann.pads(2, (0, 0, 0, 0)),
        data_format("NCHW"),
        cann.GLOBAL,
        CEIL_MODE,
    ),
    formula=f"{_PLACES}\ny[i] = max(x[p])",
    refusals=_EXPLICIT,
    example=Example((_IMAGE,), _ROW),
)
max_pool3_d = _max_pool(
    "max_pool3_d",
    "Do as max_pool3d does, with CANN's attributes.",
    dtypes=FLOATS,
    sliding=cann.sliding(
        "N C {image}", "NDHWC", {"padding": "CALCULATED", "pads": (1,)}, _MODES[0]
    ),
    attrs=(
        cann.KSIZE,
        cann.STRIDES,
        cann.padding(given=True),
        cann.pads(3, (0,) * 6),
        Attr("dilation", "ints", (1,) * 5, cann.DILATION, samples=((2,), (2, 1, 3))),
        CEIL_MODE,
        data_format("NDHWC"),
    ),
    formula=f"{_DILATED}\ny[i] = max(x[p])",
    refusals=(*_EXPLICIT, at_least("dilation", 1)),
    example=Example(([_IMAGE],), {**_VALID, "ksize": (1, 1, 2), "data_format": "NCDHW"}),
)


def _located(x: Array, call: Call, attrs: Attrs) -> tuple[Estimate, Estimate]:
    pool = Pool.of(x.shape, attrs)
    images, seen = pool.layout.usual(x), call.observed
    fits = seen and [got.shape for got in seen[1:]] == [pool.result]
    call = replace(call, observed=(seen[0], pool.places(seen[1], attrs)) if seen and fits else None)
    if attrs.get("nan_prop", True):
        y, places = with_indices(images, pool.taps, call)
    else:
        y, places = with_indices(np.where(np.isnan(images), -np.inf, images), pool.taps, call)
        nothing = (y.value == -np.inf) & np.isnan(window_maxima(images, pool.taps))
        y, places = (replace(each, unspecified=nothing) for each in (y, places))
    argmax = replace(places, value=pool.argmax(places.value, attrs))
    return pool.layout.restored(y), pool.layout.restored(argmax)


def _by_index_dtype(pattern: str, selector: str, order: Sequence[str]) -> list[Signature]:
    return [
        replace(each, attrs={selector: index})
        for index in order
        for each in signatures(pattern, T=FLOATS, I=[index])
    ]


@operator(
    _X,
    outputs=[_Y, Output("argmax", "Where each maximum is in its sample, as that is stored.")],
    signatures=_by_index_dtype("T -> T I", "Targmax", _INDEX),
    shapes=lambda x, **attrs: cann.result_shapes(x, **attrs) * 2,
    sliding=cann.sliding("N C {image}", "NHWC", *_MODES),
    family="pooling",
    attrs=(
        *_TENSORFLOW,
        Attr("Targmax", "dtype", "int64", "The dtype of argmax."),
        _WITH_BATCH,
        data_format("NHWC"),
        Attr(
            "nan_prop", "bool", False, "A NaN in a window is its result. Otherwise it is skipped."
        ),
    ),
    formula=f"{_PLACES}\n{_FOUND}",
    constraints=cann.CONSTRAINTS,
    refusals=cann.REFUSALS,
    ignored=cann.IGNORED,
    example=Example((_IMAGE,), _VALID),
    reduces=cann.over_the_image,
    joint=True,
)
def max_pool_with_argmax(x: Array, *, call: Call, **attrs: Any) -> tuple[Estimate, Estimate]:
    """Do as max_pool_with_indices does on two axes, with TensorFlow's attributes and indices.

    Where NaN is skipped, a window that has nothing else above -inf has unspecified results.
    """
    return _located(x, call, attrs)


@operator(
    _X,
    outputs=[_Y, Output("argmax", "Where each maximum is in its channel's flattened image.")],
    signatures=_by_index_dtype("T -> T I", "dtype", _INDEX[::-1]),
    shapes=lambda x, **attrs: cann.result_shapes(x, **attrs) * 2,
    sliding=cann.sliding("N C {image}", "NCHW", *_PADDED, whole_lists=False),
    family="pooling",
    attrs=_PYTORCH,
    formula=f"{_DILATED}\n{_FOUND}",
    constraints=cann.CONSTRAINTS,
    refusals=(*_EXPLICIT, at_least("dilation", 1)),
    ignored=cann.IGNORED,
    example=Example((_IMAGE,), {**_ROW, "pads": (0,)}),
    reduces=cann.over_the_image,
    joint=True,
)
def max_pool_with_argmax_v3(x: Array, *, call: Call, **attrs: Any) -> tuple[Estimate, Estimate]:
    """Do as max_pool_with_indices does on two axes, with CANN's attributes."""
    return _located(x, call, attrs)


def _routed_shapes(x: Spec, grad: Spec, argmax: Spec, **attrs: Any) -> list[Shape]:
    Pool.of(x.shape, attrs).check_results(grad=grad, argmax=argmax)
    return [x.shape]


@np.errstate(all="ignore")
def _with_argmax(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x, grad, _ = inputs
    pool = Pool.of(x.shape, call.attrs)
    places = first_maxima(pool.layout.usual(x.astype(np.float64)), pool.taps)
    return [x, grad, pool.layout.restored(pool.argmax(np.maximum(places, 0), call.attrs))]


def _by_argmax(name: str, forward: str, *others: Attrs, **fields: Any) -> Operator:
    shapes = "N C {image}, N C {result}, N C {result}"

    @plain(
        Input("x", "The forward input. Only its shape is used."),
        _GRAD,
        Input("argmax", f"What {forward} gave.", distinct=True),
        outputs=[_X_GRAD],
        shapes=_routed_shapes,
        sliding=cann.sliding(
            shapes, fields["attrs"][-1].default, *others, whole_lists="padding" in others[0]
        ),
        family="pooling",
        formula=_ROUTED,
        constraints=(_LIKE_THE_RESULT, *cann.CONSTRAINTS),
        ignored=cann.IGNORED,
        prepare=_with_argmax,
        **fields,
    )
    @named(
        name,
        f"Give the gradient of each window of {forward} to the element that was its maximum.\n\n"
        "A channel's result is unspecified if one of its indices lies outside of its own window.",
    )
    def gradient(x: Any, grad: Any, argmax: Any, **attrs: Any) -> Any:
        pool = Pool.of(x.shape, attrs)
        places = pool.places(values_of(argmax), attrs)
        return pool.layout.restored(routed(pool.layout.usual(grad), places, pool.taps))

    return gradient


_GIVEN = (_IMAGE, [[[[1, 10, 100]]]], [[[[1, 1, 3]]]])
max_pool_grad_with_argmax = _by_argmax(
    "max_pool_grad_with_argmax",
    "max_pool_with_argmax",
    *_MODES,
    signatures=signatures("T T I -> T", I=_INDEX, T=FLOATS),
    attrs=(*_TENSORFLOW, _WITH_BATCH, data_format("NHWC")),
    refusals=cann.REFUSALS,
    example=Example(_GIVEN, _VALID),
)
max_pool_grad_with_argmax_v3 = _by_argmax(
    "max_pool_grad_with_argmax_v3",
    "max_pool_with_argmax_v3",
    *_PADDED,
    signatures=_by_index_dtype("T T I -> T", "dtype", _INDEX[::-1]),
    attrs=_PYTORCH,
    refusals=(*_EXPLICIT, at_least("dilation", 1)),
    example=Example(_GIVEN, {**_ROW, "pads": (0,)}),
)


def _found_shapes(x1: Spec, x2: Spec, grad: Spec, **attrs: Any) -> list[Shape]:
    Pool.of(x1.shape, attrs).check_results(x2=x2, grad=grad)
    return [x1.shape]


@np.errstate(all="ignore")
def _with_result(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    x1, _, grad = inputs
    return [x1, _maxima(x1.astype(np.float64), call.attrs).value, grad]


@plain(
    Input("x1", "The forward input.", distinct=True),
    Input("x2", "The forward result.", distinct=True),
    _GRAD,
    outputs=[_X_GRAD],
    signatures=(
        *signatures("T T T -> T", T=FLOATS),
        Signature(("float16",) * 3, ("float32",), optional=True),
    ),
    shapes=_found_shapes,
    sliding=cann.sliding("N C {image}, N C {result}, N C {result}", "NHWC", *_MODES),
    family="pooling",
    attrs=(*_TENSORFLOW, data_format("NHWC")),
    formula=(
        f"{_PLACES}\nq = the first p with x1[p] == x2[i]\n"
        "y[j] = sum of grad[i] over every i with q == j"
    ),
    constraints=(_LIKE_THE_RESULT, *cann.CONSTRAINTS),
    refusals=cann.REFUSALS,
    ignored=cann.IGNORED,
    prepare=_with_result,
    example=Example((_IMAGE, [[[[5, 5, 3]]]], _GIVEN[1]), _VALID),
)
def max_pool_grad(x1: Any, x2: Any, grad: Any, **attrs: Any) -> Any:
    """Give the gradient of each window to the first of its elements that is the maximum.

    A channel's result is unspecified if it has a NaN, or if x2 is not its forward result.
    """
    pool = Pool.of(x1.shape, attrs)
    images, maxima = (pool.layout.usual(values_of(each)) for each in (x1, x2))
    taps = pool.taps
    places = np.where(window_maxima(images, taps) == maxima, first_maxima(images, taps), -1)
    return pool.layout.restored(routed(pool.layout.usual(grad), places, taps))
