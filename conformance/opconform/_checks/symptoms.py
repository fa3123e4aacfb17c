"""Observes the wrong elements of an output: their values, their places and their errors."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opconform._checks.grading import element_ranks
from opconform._checks.place import Place, blocks_of
from opconform._checks.values import errors, lined_up_inputs
from opconform._model.profile.symptoms import INFINITY, NAN, NUMBER, Interval, Symptoms, Tail
from opconform._model.severity import rank
from opref import Operator
from opref.bounds import Estimate, rejected
from opref.dtypes import Array, cast_to, holds_complex
from opref.spec import Call, Inputs


@dataclass(frozen=True)
class WrongElements:
    """Those that `mask` marks in the output at `position`. Each vector has an entry for each."""

    op: Operator
    call: Call
    inputs: Inputs[Array | None]
    position: int
    estimate: Estimate
    output: Array
    mask: Array
    place: Place

    @cached_property
    def ranks(self) -> Array:
        operands = list(self.lined_up_inputs.values()) if self.op.elementwise else None
        return element_ranks(self.inputs, operands, self.estimate, self.output, self.mask)

    @cached_property
    def returned(self) -> dict[str, Array]:
        """Which of them are each of `RETURNED`."""
        got = self.output[self.mask]
        nan, finite = np.isnan(got), np.isfinite(got)
        return {NAN: nan, INFINITY: ~nan & ~finite, NUMBER: finite}

    @cached_property
    def operands(self) -> dict[str, Array]:
        """Each input in the output's shape, by its label.

        Unless the operator is elementwise, an input stands as its value of the largest size.
        """
        if self.op.elementwise:
            return {label: as_reals(x) for label, x in self.lined_up_inputs.items()}
        found = {}
        for part, label, x in zip(self.inputs.parts, self.inputs.labels, self.inputs, strict=True):
            if x is not None and x.size and not part.const:
                largest = _largest(np.array([_largest(as_reals(each)) for each in blocks_of(x)]))
                found[label] = np.broadcast_to(largest, self.mask.shape)
        return found

    @cached_property
    def shares(self) -> Array:
        """Each error as a share of the size of the terms. Infinite for a wrong NaN or infinity."""
        sizes = np.abs(as_reals(self.estimate.value))
        # The bound is the terms' size times a count of roundings, so it only limits that size.
        bound = 0 if self.estimate.error is None else self.estimate.error
        bound = np.broadcast_to(bound, self.mask.shape)[self.mask]
        given = [np.abs(x[self.mask]) for x in self.operands.values()]
        largest = np.nan_to_num(given, posinf=0).max(axis=0, initial=0)
        if self.op.elementwise:
            terms = np.fmax(sizes[self.mask], np.fmin(np.fmax(bound, 1), largest))
        else:
            result = np.max(sizes, where=np.isfinite(sizes), initial=0)
            terms = np.fmax(result, np.fmin(bound, largest))
        error, _ = errors(self.estimate, self.output, self.mask)
        return np.nan_to_num(np.where(error == 0, 0, error / terms), nan=np.inf, posinf=np.inf)

    def along(self, axis: int | None) -> tuple[Array, int]:
        """Their indices along an axis of the whole output, or else flat; and its length."""
        shape, places = self.place.shape, self.place.in_whole(np.flatnonzero(self.mask))
        if axis is None:
            return places, int(np.prod(shape))
        shape = (1,) * -axis + shape  # a missing axis has one element
        return places // int(np.prod(shape[len(shape) + axis + 1 :])) % shape[axis], shape[axis]

    def showing(self, symptoms: Symptoms) -> Array:
        """Which of them show the symptoms."""
        fits = np.ones(np.count_nonzero(self.mask), bool)
        if symptoms.severities or symptoms.variants:
            fits = np.isin(self.ranks, [rank(each) for each in symptoms.severities])
            for variant in self.op.variants:
                named = symptoms.variants
                meant = not variant.defect if named is None else variant.name in named
                if meant and not fits.all():
                    fits |= self._admitted_by(variant.name)
        if symptoms.got:
            fits &= np.any([self.returned[kind] for kind in symptoms.got], axis=0)
        for name, intervals in symptoms.inputs:
            members = (x for label, x in self.operands.items() if parameter_of(label) == name)
            fits &= np.any([inside(x[self.mask], intervals) for x in members], axis=0)
        if symptoms.tail:
            fits &= self._in_tail(symptoms.tail)
        if symptoms.share:
            fits &= self.shares <= symptoms.share
        return fits

    @cached_property
    def lined_up_inputs(self) -> dict[str, Array]:
        label = self.call.outputs.labels[self.position]
        return lined_up_inputs(self.op, self.inputs, label, self.mask.shape)

    def _in_tail(self, tail: Tail) -> Array:
        indices, length = self.along(tail.axis)
        return indices >= length - length % tail.tile

    def _admitted_by(self, variant: str) -> Array:
        # A plug-in's broken variant must not turn the failure into an error.
        with contextlib.suppress(Exception):
            estimate = self.op.evaluate(self.call, self.inputs, variant)[self.position]
            if not estimate.test:
                return np.asarray(~rejected(estimate, self.output)[self.mask])
        return np.zeros(np.count_nonzero(self.mask), bool)


def _largest(values: Array) -> float:
    """In size. NaN counts as the largest."""
    return float(values.flat[np.argmax(np.abs(values))])


def parameter_of(label: str) -> str:
    return label.partition("[")[0]


def inside(values: Array, intervals: tuple[Interval, ...]) -> Array:
    found = np.zeros(values.shape, bool)
    for low, high in intervals:
        found |= np.isnan(values) if np.isnan(low) else (low <= values) & (values <= high)
    return found


def as_reals(x: Array) -> Array:
    """In float64, where a complex number stands as its modulus."""
    return cast_to(np.abs(x.astype(np.complex128)) if holds_complex(x) else x, "float64")
