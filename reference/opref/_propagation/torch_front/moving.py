"""ATen's operators that make tensors or move elements. PyTorch itself moves each bound."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from opref._propagation.numpy_front.array import TracedArray, no_rule, traced
from opref._propagation.numpy_front.elementwise import where
from opref._propagation.numpy_front.moving import filled, joined, plain
from opref._propagation.numpy_front.operands import enclosures
from opref._propagation.numpy_front.reductions import linear
from opref._propagation.rules.movement import indexed, leaves, mapped
from opref._propagation.storage import through
from opref._propagation.torch_front.tensor import array_of, name_of, tensor_of
from opref._propagation.trace import current
from opref.dtypes import DTYPES, Array, is_float

# Each takes its elements from its first argument, and fills any other places with zeros.
_OF_THE_FIRST = (
    *("flip", "roll", "repeat", "tril", "triu", "diag_embed", "im2col", "channel_shuffle"),
    *("pixel_shuffle", "pixel_unshuffle", "slice_backward", "select_backward", "diagonal_backward"),
    *("index_select", "gather", "embedding", "take"),
    *(f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2, 3)),
    *(f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2, 3)),
)
_RESHAPES = ("view", "_unsafe_view", "_reshape_alias")


def on_arrays(function: Callable[..., Any]) -> Callable[..., Array]:
    """A function of tensors as one of arrays. Few of PyTorch's kernels take bools."""

    def applied(*arrays: Array) -> Array:
        is_mask = arrays[0].dtype == bool
        wide = (x.astype(np.float64) if is_mask and x.dtype == bool else x for x in arrays)
        result = array_of(function(*(tensor_of(np.asarray(x)) for x in wide)))
        return result != 0 if is_mask else result

    return applied


def view(op: Any, x: TracedArray, *args: Any, **keywords: Any) -> Any:
    name = op.__name__.partition(".")[0]
    if name in _RESHAPES:
        is_cast = isinstance(args[0], torch.dtype)
        return x.view(DTYPES[name_of(args[0])].numpy) if is_cast else x.reshape(args[0])
    if name in ("detach", "alias", "lift_fresh"):
        return x
    if name == "as_strided" and x.lens:
        raise no_rule("aten.as_strided of a view")

    def part(i: int | None, array: Array) -> Array:
        array = np.asarray(array, order="C" if name == "as_strided" else None)
        with torch._C._DisableTorchDispatch():  # a mark reads a view while calls are being traced
            found = op(tensor_of(array), *args, **keywords)
            return np.asarray((found if i is None else found[i]).numpy())

    found = op(tensor_of(through(x.lens, x.storage.value)), *args, **keywords)
    if isinstance(found, torch.Tensor):
        return x.moved(partial(part, None))
    return [x.moved(partial(part, i)) for i in range(len(found))]


def _moved(op: Any, *args: Any, sources: int = 1, **keywords: Any) -> TracedArray:
    """Those of the tensors that come first or last are the `sources`, and the rest are indices."""
    arrays = [x for x in leaves(args) if isinstance(x, TracedArray)]
    places = [0, len(arrays) - 1][:sources]
    order = [*places, *(i for i in range(len(arrays)) if i not in places)]

    def call(*tensors: Any) -> Any:
        rest = iter(tensors[order.index(i)] for i in range(len(order)))
        return op(
            *mapped(lambda x: next(rest) if isinstance(x, TracedArray) else x, args), **keywords
        )

    moving = enclosures([arrays[i] for i in places])
    indices = [arrays[i].read() for i in order[sources:]]
    return TracedArray.of(indexed(on_arrays(call), moving, indices))


def _joined(op: Any, arrays: list[TracedArray], dim: int = 0) -> TracedArray:
    return joined(on_arrays(lambda *tensors: op(tensors, dim)), arrays)


def _padded(op: Any, x: TracedArray, pad: Any, value: Any = 0) -> Any:
    result = _moved(op, x, pad)
    inside = array_of(op(torch.ones(x.shape), pad)) != 0
    return where(inside, result, value) if value else result


def _key(indices: list[Any]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put(_: Any, x: TracedArray, indices: Any, values: Any, accumulate: bool = False) -> Any:
    result = x.copy()
    if accumulate:
        np.add.at(result, _key(indices), values)
    else:
        result[_key(indices) if len(indices) > 1 else indices[0]] = values
    return result


def _scatter(op: Any, x: TracedArray, dim: int, index: Any, source: Any, **keywords: Any) -> Any:
    if keywords:
        raise no_rule("aten.scatter with reduce=")
    if not isinstance(source, TracedArray):
        source = filled(index.shape, source, x.dtype)
    return _moved(torch.scatter, x, dim, index, source, sources=2)


def _scatter_add(op: Any, x: TracedArray, dim: int, index: Any, source: Any, alpha: Any = 1) -> Any:
    at = tensor_of(plain(index))
    adder = on_arrays(lambda terms: op(terms.new_zeros(x.shape), dim, at, terms))
    terms = int(adder(np.ones(source.shape)).max(initial=0))
    return x + linear(adder, source if alpha == 1 else source * alpha, terms)


def _nonzero(_: Any, x: TracedArray) -> TracedArray:
    return traced(np.argwhere(x.astype(bool).certain("nonzero")))


def _copy(_: Any, x: TracedArray, source: Any, non_blocking: bool = False) -> TracedArray:
    return traced(np.broadcast_to(TracedArray.of(x.as_assigned(source), x.name), x.shape)).copy()


def _made(op: Any, *args: Any, **keywords: Any) -> TracedArray:
    """A new tensor, whose floats are taken from a run in float64."""
    keywords |= {"device": "cpu"}
    args = mapped(
        lambda x: (
            torch.empty(x.shape, dtype=getattr(torch, x.name)) if isinstance(x, TracedArray) else x
        ),
        args,
    )
    made = op(*args, **keywords)
    if "empty" in op.__name__:
        return filled(made.shape, None, DTYPES[name_of(made.dtype)].numpy)
    if is_float(name := name_of(made.dtype)):
        made = op(*args, **keywords | {"dtype": torch.float64})
    result = traced(array_of(made))
    # Steps that are added up in the compute type err as the ends do, even about zero.
    if op.__name__.startswith(("arange", "linspace")) and not result.read().is_given:
        held = result.read()
        result = TracedArray.of(held.but(error=2 * current().rounding * held.peak, once=False))
    return result.astype(DTYPES[name].numpy) if is_float(name) else result


_MAKERS = (
    *("zeros", "ones", "full", "empty"),
    *(f"{word}_like" for word in ("zeros", "ones", "full", "empty")),
    *(f"new_{word}" for word in ("zeros", "ones", "full", "empty", "empty_strided")),
    *(
        "arange",
        "linspace",
        "eye",
        "scalar_tensor",
        "empty_strided",
        "tril_indices",
        "triu_indices",
    ),
)

RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_OF_THE_FIRST, _moved),
    **dict.fromkeys(_MAKERS, _made),
    **dict.fromkeys(("cat", "stack"), _joined),
    **dict.fromkeys(
        ("slice_scatter", "select_scatter", "diagonal_scatter", "index_copy"),
        partial(_moved, sources=2),
    ),
    **dict.fromkeys(("index", "_unsafe_index"), lambda _, x, indices: x[_key(indices)]),
    **dict.fromkeys(("index_put", "_unsafe_index_put"), _index_put),
    **dict.fromkeys(("scatter_add", "index_add"), _scatter_add),
    **dict.fromkeys(("clone", "lift_fresh_copy"), lambda _, x, memory_format=None: x.copy()),
    **dict.fromkeys(("copy", "fill"), _copy),
    "zero": lambda op, x: _copy(op, x, 0),
    "constant_pad_nd": _padded,
    "scatter": _scatter,
    "masked_select": lambda _, x, mask: np.broadcast_arrays(x, mask)[0][
        np.broadcast_arrays(x, mask)[1]
    ],
    "nonzero": _nonzero,
}
