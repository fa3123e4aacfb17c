"""Finds the gross faults that some data would hide: an output of zeros, or rows out of place."""

import functools
import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from opconform._data.sample import Drawn
from opref import Operator
from opref.bounds import Estimate, rejected
from opref.dtypes import Array, Shape, cast_to, dtype_name, round_to, widen

# Of each row, so that the cost does not grow with the tensor.
_MOST_COLUMNS = 48


class Fault(Enum):
    ZEROS = auto()
    FIRST_ROW_SWAPPED = auto()  # with the second, or with the last
    LAST_ROWS_SWAPPED = auto()
    LAST_ROW_ZERO = auto()
    LAST_TERM_DROPPED = auto()


# The output, the fault, and a number that tells faults of one kind apart.
BlindSpot = tuple[int, Fault, int]


@dataclass(frozen=True)
class _Faults:
    """Simulated faults of one output, joined so that they are all judged in one comparison.

    Fault i owns the entries from `starts[i]` on. Each entry fills the element at `places` with the
    one at `sources`, or with 0 where `zero` is set.
    """

    faults: tuple[Fault, ...]
    starts: Array
    places: tuple[Array, ...]
    sources: tuple[Array, ...]
    zero: Array


def in_outputs(drawn: Drawn) -> set[BlindSpot]:
    found: set[BlindSpot] = set()
    for i, (estimate, spec) in enumerate(zip(drawn.estimates, drawn.call.outputs, strict=True)):
        if estimate.value.size:
            planted = _faults(estimate.value.shape)
            got = round_to(np.atleast_1d(estimate.value)[planted.sources], spec.dtype)
            got[planted.zero] = round_to(0, spec.dtype)  # numpy converts nothing to a tabled dtype
            wrong = rejected(_at(estimate, planted.places), got)
            seen = np.logical_or.reduceat(wrong, planted.starts).tolist()
            found |= {(i, fault, k) for k, fault in enumerate(planted.faults) if not seen[k]}
    return found


def hides_last_term(op: Operator, drawn: Drawn, position: int) -> bool:
    """Whether a kernel could leave out the last element of an input that it accumulates."""
    inputs = list(drawn.inputs)
    inputs[position] = x = np.array(inputs[position], order="C")
    flat = x.reshape(-1)
    # The least change of those that drop it from a maximum, a sum and a product.
    before, last = widen(flat[-2:])
    stand_ins = [before] if drawn.call.outputs[0].dtype == "bool" else [before, 0, 1]
    nearest = min(stand_ins, key=lambda other: abs(complex(other) - complex(last)))
    flat[-1] = flat[-2] if nearest is before else cast_to(nearest, dtype_name(x.dtype))
    without = Drawn(op, drawn.call, drawn.inputs.like(inputs)).estimates
    if any(e.value.shape != w.value.shape for e, w in zip(drawn.estimates, without, strict=True)):
        return False
    outputs = zip(drawn.estimates, without, drawn.call.outputs, strict=True)
    return not any(rejected(e, round_to(w.value, spec.dtype)).any() for e, w, spec in outputs)


@functools.lru_cache(256)
def _faults(shape: Shape) -> _Faults:
    size, extents = math.prod(shape), [n for n in shape if n > 1] or [1]
    parts = [(Fault.ZEROS, _spread(size), None)]
    # Rows along the first axis, and those of the tensor read as a matrix.
    for width in dict.fromkeys([size // extents[0], extents[-1] if len(extents) > 1 else 1]):
        last, columns = size // width - 1, _spread(width)
        parts.append((Fault.LAST_ROW_ZERO, last * width + columns, None))
        for rows in dict.fromkeys([(0, 1), (0, last), (last - 1, last)] if last else []):
            fault = Fault.LAST_ROWS_SWAPPED if rows[0] else Fault.FIRST_ROW_SWAPPED
            both = np.array(rows)[:, None] * width + columns
            parts.append((fault, both.ravel(), both[::-1].ravel()))
    places = [at for _, at, _ in parts]
    sources = [at if source is None else source for _, at, source in parts]
    lengths = list(map(len, places))
    return _Faults(
        tuple(fault for fault, _, _ in parts),
        np.cumsum([0, *lengths[:-1]]),
        np.unravel_index(np.concatenate(places), shape or (1,)),
        np.unravel_index(np.concatenate(sources), shape or (1,)),
        np.repeat([source is None for _, _, source in parts], lengths),
    )


def _spread(count: int) -> Array:
    if count <= _MOST_COLUMNS:
        return np.arange(count)
    return np.linspace(0, count - 1, _MOST_COLUMNS).astype(int)


def _at(estimate: Estimate, index: tuple[Array, ...]) -> Estimate:
    """The estimate of some elements only, with either sign of zero allowed."""
    shape = estimate.value.shape or (1,)

    def pick(field: Any) -> Any:
        if not isinstance(field, np.ndarray):
            return field
        return (field if field.shape == shape else np.broadcast_to(field, shape))[index]

    return Estimate(
        value=pick(estimate.value),
        error=pick(estimate.error),
        underflow=pick(estimate.underflow),
        signed_zero=False,
        unspecified=pick(estimate.unspecified),
        alternatives=tuple(map(pick, estimate.alternatives)),
        others=tuple(_at(other, index) for other in estimate.others),
        span=estimate.span and (pick(estimate.span[0]), pick(estimate.span[1])),
    )
