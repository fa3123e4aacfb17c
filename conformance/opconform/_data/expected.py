"""What each output of a call must be: the reference's result, or a golden file's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opconform._data.sample import rng_for
from opconform._model.case import Case
from opref import Operator
from opref.bounds import Estimate, rejected
from opref.dtypes import Array, bits, dtype_name, round_to, widen
from opref.spec import Call


def expect(
    case: Case,
    op: Operator,
    call: Call,
    inputs: Sequence[Array | None],
    got: Sequence[Array] | None,
) -> list[Estimate]:
    """What each output must be: the reference's values, or those of the row's golden file."""
    if (op.random or op.joint) and got is not None:
        call = replace(call, observed=tuple(got))
    estimates = op.evaluate(call, inputs)
    for position, source in case.conditions.goldens.items():
        output = case.outputs[position]
        golden = source.draw(output.shape, output.dtype, rng_for(case.id, 0))
        estimates[position] = _around(golden, estimates[position])
    return estimates


def _around(golden: Array, derived: Estimate) -> Estimate:
    """The contract's bound and what it leaves open, about the golden values.

    Where the contract admits several results and the golden value is one, the others pass too.
    Where the golden value is none of them, it alone counts.
    """
    value, dtype = widen(golden), dtype_name(golden.dtype)
    agrees = ~rejected(derived, golden)

    def beside(other: Array) -> Array:
        return np.asarray(bits(round_to(other, dtype)) != bits(round_to(derived.value, dtype)))

    # An alternative that is only the reference's value again opens nothing.
    choices = (*derived.alternatives, *(other.value for other in derived.others))
    is_open = agrees & np.any([beside(other) for other in choices], axis=0)

    def where_open(other: Array) -> Array:
        return np.where(is_open, widen(round_to(other, dtype)), value)

    def where_agreed(other: Array) -> Array:
        return np.where(agrees, other, value)

    return replace(
        derived,
        value=value,
        test=None,
        span=derived.span and (where_agreed(derived.span[0]), where_agreed(derived.span[1])),
        alternatives=tuple(map(where_open, (derived.value, *choices))) if choices else (),
        others=tuple(
            replace(_around(golden, other), value=np.where(agrees, other.value, value))
            for other in derived.others
        ),
    )
