"""Takes the inputs whose result is unspecified, such as zero divisors, out of a case's data."""

from collections.abc import Sequence

import numpy as np

from opconform._data.sample import Drawn, as_stored
from opconform._model.case import Case
from opconform._model.finding import Finding
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array, Shape

NO_EVIDENCE = Finding("unspecified", "the contract leaves the result open for all of these inputs")
# A replacement can meet another input's value in a way that is unspecified again.
_ROUNDS = 8


def any_unspecified(drawn: Drawn) -> bool:
    return any(
        e.unspecified is not False and e.value.size and np.any(e.unspecified)
        for e in drawn.estimates
    )


def all_unspecified(case: Case, op: Operator, estimates: Sequence[Estimate]) -> bool:
    """Whether any values at all would pass. An empty output is specified: it must be accepted.

    A probe is aimed at the main output, so by-products such as a norm's mean do not count for it.
    A plain reference does not say which output is the main one.
    """
    counted = estimates[:1] if case.conditions.steered and not op.derived else estimates
    return all(
        e.unspecified is not False and e.value.size and np.all(e.unspecified) for e in counted
    )


def specified(case: Case, op: Operator, drawn: Drawn, rng: np.random.Generator) -> Drawn:
    """Replace each input element whose result is unspecified by another of its tensor.

    Only an elementwise operator says which elements are to blame.
    """
    if op.elementwise and not any(tensor.size for tensor in case.outputs):
        return _without_integer_zeros(case, drawn)
    for _ in range(_ROUNDS if op.elementwise else 0):
        if not any_unspecified(drawn) or all_unspecified(case, op, drawn.estimates):
            break
        masks = [np.broadcast_to(e.unspecified, e.value.shape) for e in drawn.estimates]
        inputs = list(drawn.inputs)
        for i, part in enumerate(case.inputs.parts):
            if (x := inputs[i]) is not None and not (part.scalar or part.const):
                inputs[i] = as_stored(case.inputs[i], _replaced(x, _blamed(x.shape, masks), rng))
        drawn = Drawn(op, drawn.call, case.inputs.like(inputs))
    return drawn


def _without_integer_zeros(case: Case, drawn: Drawn) -> Drawn:
    """No result shows a zero divisor that is broadcast over nothing, yet a kernel may refuse it."""
    inputs = list(drawn.inputs)
    for i, (part, tensor) in enumerate(zip(case.inputs.parts, case.inputs, strict=True)):
        free = tensor and not (tensor.fixed or part.scalar or part.const)
        if free and (x := inputs[i]) is not None and x.size and x.dtype.kind in "iu":
            inputs[i] = np.where(x == 0, 1, x)
    return Drawn(drawn.op, drawn.call, case.inputs.like(inputs))


def _blamed(shape: Shape, masks: list[Array]) -> Array:
    """The elements of an input that reach an unspecified result."""
    blamed = np.zeros(shape, bool)
    alike = [mask for mask in masks if mask.shape == shape]  # members of a list differ in shape
    for mask in alike or masks:
        padded = (1,) * (mask.ndim - len(shape)) + shape
        pairs = list(zip(padded, mask.shape, strict=False))
        if len(padded) == mask.ndim and all(own in (1, full) for own, full in pairs):
            spread = tuple(axis for axis, (own, full) in enumerate(pairs) if own != full)
            blamed |= mask.any(spread).reshape(shape)
    return blamed


def _replaced(values: Array, blamed: Array, rng: np.random.Generator) -> Array:
    if blamed.all():  # it is broadcast over the culprits, which are in another input
        return values
    values = values.copy()
    values[blamed] = rng.choice(values[~blamed], np.count_nonzero(blamed))
    return values
