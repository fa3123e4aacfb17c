"""numpy's sums of products."""

import math
import string
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from opref._propagation.numpy_front.array import RULES, TracedArray, no_rule, rule_for, traced
from opref._propagation.numpy_front.operands import computed
from opref._propagation.numpy_front.reductions import linear
from opref._propagation.rules import sums

_SLOW_FROM = 1 << 14  # products; below that, planning an einsum takes longer than doing it


def bilinear(
    contract: sums.Bilinear,
    a: Any,
    b: Any,
    terms: int,
    axes: tuple[sums.Axes, sums.Axes] = ((), ()),
) -> TracedArray:
    rule = partial(sums.contracted, contract, terms=terms, axes=axes)
    return computed(rule, partial(_of_integers, contract, terms), a, b)


def _of_integers(contract: sums.Bilinear, terms: int, a: Any, b: Any) -> Any:
    """numpy has a fast product only for floats, in which sums of small integers are exact too."""
    dtype = np.result_type(a, b)
    if dtype.kind in "iu" and np.ndim(a) and np.ndim(b):
        sizes = [max(int(x.max(initial=0)), -int(x.min(initial=0))) for x in (a, b)]
        if terms * math.prod(sizes) < 2**53:
            found = contract(a.astype(np.float64), b.astype(np.float64))
            return np.asarray(found).astype(np.int64).astype(dtype, copy=False)
    return contract(a, b)


@rule_for(np.matmul)
def matmul(a: Any, b: Any) -> TracedArray:
    a, b = traced(a), traced(b)
    terms = a.shape[-1] if a.ndim else 0
    return bilinear(np.matmul, a, b, terms, ((a.ndim - 1,), (max(b.ndim - 2, 0),)))


@rule_for(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> TracedArray:
    a, b = traced(a), traced(b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    first, second = (tuple(np.atleast_1d(side).astype(int).tolist()) for side in pair)
    terms = math.prod(a.shape[axis] for axis in first)
    return bilinear(partial(np.tensordot, axes=(first, second)), a, b, terms, (first, second))


@rule_for(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = traced(a), traced(b)
    return _tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@rule_for(np.einsum)
def _einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = None) -> Any:
    if not isinstance(subscripts, str):
        raise no_rule("numpy.einsum with lists for subscripts")
    arrays = [traced(x) if dtype is None else traced(x).astype(dtype) for x in operands]
    inputs, output = _spelled_out(subscripts, [x.ndim for x in arrays])
    if len(arrays) == 1:
        lengths = dict(zip(inputs[0], arrays[0].shape, strict=True))
        function = partial(np.einsum, f"{inputs[0]}->{output}")
        if not (lost := lengths.keys() - set(output)):
            return arrays[0].moved(function)
        return linear(function, arrays[0], math.prod(lengths[name] for name in lost))
    result, names = arrays[0], inputs[0]
    for i in range(1, len(arrays)):
        later = "".join([*inputs[i + 1 :], output])
        kept = "".join(name for name in dict.fromkeys(names + inputs[i]) if name in later)
        kept = kept if i + 1 < len(arrays) else output
        result, names = _pair(result, names, arrays[i], inputs[i], kept), kept
    return result


def _pair(a: TracedArray, first: str, b: TracedArray, second: str, kept: str) -> TracedArray:
    lengths: dict[str, int] = {}
    for name, length in zip(first + second, a.shape + b.shape, strict=True):
        lengths[name] = length if lengths.get(name, 1) == 1 else lengths[name]
    terms = math.prod(length for name, length in lengths.items() if name not in kept)
    plans = math.prod(lengths.values()) > _SLOW_FROM
    contract = partial(np.einsum, f"{first},{second}->{kept}", optimize=plans)
    axes = [tuple(i for i, name in enumerate(side) if name not in kept) for side in (first, second)]
    return bilinear(contract, a, b, terms, (axes[0], axes[1]))


def _spelled_out(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """Each operand's letters and the result's, with letters for ``...`` too."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    words = left.split(",")
    hidden = [rank - len(word.replace("...", "")) for word, rank in zip(words, ranks, strict=True)]
    leading = spare[: max(hidden)]
    inputs = [
        word.replace("...", leading[len(leading) - count :])
        for word, count in zip(words, hidden, strict=True)
    ]
    if any(len(word) != rank for word, rank in zip(inputs, ranks, strict=True)):
        raise ValueError(f"einsum({subscripts!r}) does not fit operands of the ranks {ranks}")
    if arrow:
        return inputs, output.replace("...", leading)
    counts = Counter(filter(str.isalpha, left))
    return inputs, leading + "".join(sorted(name for name, n in counts.items() if n == 1))


def _sliding(function: Any, a: Any, v: Any, *mode: str, **keywords: str) -> TracedArray:
    terms = min(traced(a).size, traced(v).size)
    return bilinear(lambda x, y: function(x, y, *mode, **keywords), a, v, terms)


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    return ufunc(traced(a)[(..., *[None] * traced(b).ndim)], b)


RULES.update(
    {
        np.inner: lambda a, b: _tensordot(a, b, (-1, -1)),
        np.vdot: lambda a, b: matmul(np.ravel(a), np.ravel(b)),
        np.vecdot: lambda a, b: _einsum("...i,...i->...", a, b),
        np.outer: lambda a, b: _outer(np.multiply, np.ravel(a), np.ravel(b)),
        np.convolve: partial(_sliding, np.convolve),
        np.correlate: partial(_sliding, np.correlate),
    }
)
RULES.update({(f, "outer"): partial(_outer, f) for f in (np.add, np.subtract, np.multiply)})
