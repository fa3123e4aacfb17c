"""Draws a case's inputs as their sources give them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from opconform._memory.buffers import Buffer
from opconform._model.case import Case
from opconform._model.layouts import may_overlap
from opconform._model.tensor import Tensor, first_dtypes, spec_of
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import DTYPES, Array, is_float, round_to
from opref.spec import Attrs, Call, Inputs, Spec

# A maximum may pass over NaN, and a test for NaN over an infinity.
_FLOAT_POISONS = (np.nan, np.nan, np.inf, -np.inf, 448)


@dataclass(frozen=True)
class Drawn:
    """A validated call and its inputs. The reference is asked once, and only if needed."""

    op: Operator
    call: Call
    inputs: Inputs[Array | None]

    @cached_property
    def estimates(self) -> list[Estimate]:
        return self.op.evaluate(self.call, self.inputs)


def rng_for(case_id: str, seed: int) -> np.random.Generator:
    """A case's random generator. It depends on the id and the seed, never on order or shards."""
    digest = hashlib.blake2b(f"{seed}:{case_id}".encode(errors="replace"), digest_size=16).digest()
    # The words of the big-endian number, lowest first. numpy is slow to take a number apart.
    return np.random.Generator(np.random.PCG64(np.frombuffer(digest[::-1], "<u4")))


def sample(case: Case, op: Operator, rng: np.random.Generator) -> Drawn:
    inputs = unprepared(case, rng)
    attrs = {"seed": int(rng.integers(2**31)), **case.attrs} if op.random else case.attrs
    call = _planned(case, op, map(spec_of, case.inputs, inputs), attrs)
    if op.prepare:
        prepared = op.prepare(call, list(inputs), rng)
        inputs = inputs.like(
            old if tensor is None or tensor.fixed else _in_dtype(new, tensor.dtype)
            for tensor, old, new in zip(case.inputs, inputs, prepared, strict=True)
        )
    stored = inputs.like(map(as_stored, case.inputs, inputs))
    return Drawn(op, call, _poisoned(case, stored, rng))


def _poisoned(
    case: Case, inputs: Inputs[Array | None], rng: np.random.Generator
) -> Inputs[Array | None]:
    """With values that spoil any result in the elements that must not matter.

    A tensor keeps the values that a case dictates, and so does one whose elements share memory.
    """
    if not any(part.unread for part in inputs.parts):
        return inputs
    by_name, found = dict(zip(inputs.labels, inputs, strict=True)), list(inputs)
    for i, (part, tensor, x) in enumerate(zip(inputs.parts, case.inputs, inputs, strict=True)):
        if not (part.unread and tensor) or tensor.fixed or x is None or not x.size:
            continue
        if not (tensor.view and may_overlap(tensor.shape, tensor.view)):
            record = DTYPES[tensor.dtype]
            poisons = _FLOAT_POISONS if is_float(tensor.dtype) else (-1, record.limits[1])
            unread = np.broadcast_to(part.unread(by_name), x.shape)
            found[i] = x = x.copy()
            x[unread] = rng.choice(round_to(poisons, tensor.dtype), np.count_nonzero(unread))
    return inputs.like(found)


def unprepared(case: Case, rng: np.random.Generator) -> Inputs[Array | None]:
    """The inputs as their sources give them, whether or not the call is valid."""
    return case.inputs.like(
        None if tensor is None else draw_tensor(tensor, rng) for tensor in case.inputs
    )


def plan(case: Case, op: Operator) -> Call:
    """Validate a case without drawing its data, or raise `Refused`."""
    rng = rng_for(case.id, 0) if any(t and t.fixed for t in case.inputs) else None
    specs = [
        spec_of(t, draw_tensor(t, rng) if rng and t and t.fixed else None) for t in case.inputs
    ]
    return _planned(case, op, specs, case.attrs)


def _planned(case: Case, op: Operator, specs: Iterable[Spec | None], attrs: Attrs) -> Call:
    dtypes = first_dtypes(case.outputs)
    return op.plan(case.inputs.like(specs), attrs, dtypes, case.outputs.omitted)


def sized(case: Case, drawn: Drawn) -> Case:
    """The case with each data-dependent output in the shape that it has for these inputs.

    A view that was laid out for the largest shape serves a smaller one too.
    """
    if not drawn.op.data_dependent:
        return case
    changes = {}
    for i, (tensor, estimate) in enumerate(zip(case.outputs, drawn.estimates, strict=True)):
        shape = estimate.value.shape
        fits = np.less_equal(shape, tensor.shape).all()
        changes[len(case.inputs) + i] = {"shape": shape, "view": tensor.view if fits else None}
    return case.changed(changes)


def draw_tensor(tensor: Tensor, rng: np.random.Generator) -> Array:
    if tensor.source is None:
        raise ValueError("an input has no source of values")
    shape = tensor.shape
    if tensor.view and not tensor.fixed:  # draw only what is stored, so planted values survive
        shape = tuple(
            n if s else min(n, 1) for n, s in zip(shape, tensor.view.strides, strict=True)
        )
    values = np.asarray(tensor.source.draw(shape, tensor.dtype, rng))
    return values if shape == tensor.shape else np.broadcast_to(values, tensor.shape)


def _in_dtype(values: ArrayLike, dtype: str) -> Array:
    record = DTYPES[dtype]
    return round_to(values, dtype) if record.table else np.asarray(values, record.numpy)


def as_stored(tensor: Tensor | None, values: Array | None) -> Array | None:
    """What the tensor holds once it is given `values`, which an overlapping view cannot keep."""
    if tensor and values is not None and tensor.is_encoded:  # it has fewer bits than numpy's
        return tensor.decode(tensor.encode(values))
    if tensor is None or not (tensor.view and may_overlap(tensor.shape, tensor.view)):
        return values
    buffer = Buffer(tensor, "")
    buffer.reset(0, values)
    return buffer.array.copy()
