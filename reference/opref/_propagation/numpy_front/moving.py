"""numpy's functions that move elements about, or only ask for a shape."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opref._propagation.enclosure import Enclosure
from opref._propagation.numpy_front.array import (
    RULES,
    TracedArray,
    float_name,
    no_rule,
    rule_for,
    traced,
)
from opref._propagation.numpy_front.elementwise import where
from opref._propagation.numpy_front.operands import enclosures
from opref._propagation.rules.movement import indexed, mapped, move
from opref._propagation.storage import through
from opref.dtypes import Array

_OF_ONE = (
    *(np.reshape, np.ravel, np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis),
    *(np.rollaxis, np.squeeze, np.expand_dims, np.broadcast_to, np.atleast_1d, np.atleast_2d),
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.roll, np.repeat, np.tile, np.resize, np.delete),
    *(
        np.diagonal,
        np.diag,
        np.diagflat,
        np.triu,
        np.tril,
        np.lib.stride_tricks.sliding_window_view,
    ),
)
_INTO_SEVERAL = (np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.unstack)
_OF_SEVERAL = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)


def plain(arguments: Any) -> Any:
    """Counts, axes and the like, which may have been worked out on traced arrays."""
    return mapped(lambda x: x.certain("a size") if isinstance(x, TracedArray) else x, arguments)


def _of_one(function: Callable[..., Array], x: Any, *args: Any, **keywords: Any) -> TracedArray:
    args, keywords = plain([args, keywords])
    return traced(x).moved(lambda array: function(array, *args, **keywords))


def _into_several(function: Callable[..., Any], x: Any, *args: Any, **keywords: Any) -> list[Any]:
    x, (args, keywords) = traced(x), plain([args, keywords])

    def part(i: int, array: Array) -> Array:
        return function(array, *args, **keywords)[i]  # type: ignore[no-any-return]

    count = len(function(through(x.lens, x.storage.value), *args, **keywords))
    return [x.moved(partial(part, i)) for i in range(count)]


def joined(mover: Callable[..., Array], arrays: Sequence[Any]) -> TracedArray:
    return TracedArray.of(move(mover, *enclosures(arrays)), float_name(*arrays))


def _of_several(
    function: Callable[..., Array], arrays: Any, *args: Any, dtype: Any = None, **keywords: Any
) -> TracedArray:
    result = joined(lambda *each: function(each, *args, **keywords), list(arrays))
    return result if dtype is None else result.astype(dtype)


def _like(filler: Any, a: Any, dtype: Any = None, *_: Any, shape: Any = None, **__: Any) -> Any:
    return filled(a.shape if shape is None else shape, filler, a.dtype if dtype is None else dtype)


def filled(shape: Any, filler: Any, dtype: Any) -> TracedArray:
    """A new array. With None as `filler`, what it holds is open until it is written."""
    result = traced(np.zeros((), dtype))
    result.assign(0 if filler is None else traced(filler).reshape(()))
    each = result.read()
    whole = move(lambda x: np.full(plain(shape), x), each)
    return TracedArray.of(whole.but(open=filler is None or whole.open), result.name)


RULES.update({function: partial(_of_one, function) for function in _OF_ONE})
RULES.update({function: partial(_into_several, function) for function in _INTO_SEVERAL})
RULES.update({function: partial(_of_several, function) for function in _OF_SEVERAL})
RULES.update(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
        np.copy: lambda a, order="K": a.copy(),
        np.iscomplexobj: lambda x: False,
        np.result_type: lambda *xs: np.result_type(*(getattr(x, "dtype", x) for x in xs)),
        np.empty_like: partial(_like, None),
        np.zeros_like: partial(_like, 0),
        np.ones_like: partial(_like, 1),
        np.full_like: lambda a, fill_value, *args, **more: _like(fill_value, a, *args, **more),
        np.copyto: lambda dst, src, casting=None, where=True: _copy_to(dst, src, where),
        np.append: lambda a, b, axis=None: joined(partial(np.append, axis=axis), [a, b]),
    }
)


def _copy_to(target: Any, source: Any, mask: Any) -> None:
    target[...] = source if mask is True else where(mask, source, target)


@rule_for(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> tuple[TracedArray, ...]:
    shape = np.broadcast_shapes(*(traced(x).shape for x in arrays))
    return tuple(_of_one(np.broadcast_to, x, shape) for x in arrays)


@rule_for(np.meshgrid)
def _meshgrid(*lines: Any, **keywords: Any) -> tuple[TracedArray, ...]:
    places = np.meshgrid(*(np.arange(traced(x).size) for x in lines), **keywords)
    return tuple(traced(x).reshape(-1)[at] for x, at in zip(lines, places, strict=True))


@rule_for(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _of_one(np.pad, array, pad_width, mode)
    if mode != "constant" or np.ndim(constant_values):
        raise no_rule(f"numpy.pad in the mode {mode}, or with several constants,")
    inside = np.pad(np.ones(array.shape, bool), plain(pad_width))
    return where(inside, _of_one(np.pad, array, pad_width), constant_values)


def gathered(mover: Callable[..., Array], sources: Sequence[Any], index: Any) -> TracedArray:
    """`mover` takes an array for each source, and then the indices."""
    if (indices := traced(index).read()).is_float:
        raise IndexError(f"an array of {traced(index).name} is used as an index")
    result: Enclosure = indexed(mover, enclosures(sources), [indices])
    return TracedArray.of(result, float_name(*sources))


@rule_for(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, mode: Any = "raise") -> TracedArray:
    return gathered(lambda x, at: np.take(x, at, axis, mode=mode), [a], indices)


@rule_for(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> TracedArray:
    return gathered(lambda x, at: np.take_along_axis(x, at, axis), [arr], indices)


@rule_for(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    def put(x: Array, new: Array, at: Array) -> Array:
        x = np.array(x)
        np.put_along_axis(x, at, new, axis)
        return x

    arr[...] = gathered(put, [arr, TracedArray.of(arr.as_assigned(values), arr.name)], indices)


@rule_for(np.nonzero)
def _nonzero(a: TracedArray) -> tuple[TracedArray, ...]:
    return tuple(map(traced, np.nonzero(a.astype(bool).certain("nonzero"))))
