"""Lets the later steps of a formula start from one of the kernel's own outputs."""

from collections.abc import Sequence

import numpy as np

from opref._propagation.enclosure import given
from opref._propagation.estimates import estimate_of
from opref._propagation.numpy_front import TracedArray
from opref._propagation.trace import Trace, Untraceable, current, untraced
from opref.bounds import rejected
from opref.dtypes import Array, round_to, widen


def settled(x: TracedArray, output: int) -> TracedArray:
    """Exact values: the kernel's where the bound of `x` admits them, and else the golden ones.

    So an output that is wrong does not make wrong results of those that follow from it look right.
    """
    trace = current()
    trace.joint = True
    if not trace.output_dtypes:  # a trial, which has no outputs yet
        return x
    if not 0 <= output < len(trace.output_dtypes):
        raise _no_such_output(output, len(trace.output_dtypes))
    dtype = trace.output_dtypes[output]
    estimate = estimate_of(x.read(), dtype)
    with untraced():
        values = round_to(estimate.value, dtype)
        got = trace.observed[output] if trace.observed else None
        if got is not None and got.size == values.size and got.dtype == values.dtype:
            got = got.reshape(values.shape)
            # What is unspecified may be no valid index, and leaves open what follows from it.
            values = np.where(rejected(estimate, got) | estimate.unspecified, values, got)
        exact = given(np.asarray(widen(values)))
    return TracedArray.of(exact.but(open=x.read().open), x.name)


def claimed(x: TracedArray, output: int) -> TracedArray:
    """`settled`, with a note by which `check_claims` finds a wrong `output`."""
    if (claims := current().returned) is None:
        return x
    result = settled(x, output)
    claims.append((output, x.read().value.copy(), result.read().value.copy()))
    return result


def check_claims(trace: Trace, results: Sequence[TracedArray]) -> None:
    """Each result must be what it was said to be, before `as_returned` or after, in any shape."""
    for output, *said in trace.returned or ():
        if not 0 <= output < len(results):
            raise _no_such_output(output, len(results))
        # Only once it is rounded, since the reference may itself cast the one and not the other.
        dtype = trace.output_dtypes[output] if output < len(trace.output_dtypes) else None
        found = results[output].read().value.ravel()
        if not any(x.size == found.size and _agree(x.ravel(), found, dtype) for x in said):
            raise Untraceable(
                f"as_returned(x, {output}) was given other values than result {output} has, "
                "or the same in another order"
            )


def _agree(one: Array, other: Array, dtype: str | None) -> bool:
    if dtype is None:
        return True
    one, other = (widen(round_to(x, dtype)) for x in (one, other))
    return np.array_equal(one, other, equal_nan=True)


def _no_such_output(output: int, count: int) -> Untraceable:
    return Untraceable(f"as_returned names output {output}, but they are 0 to {count - 1}")
