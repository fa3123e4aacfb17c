"""Lets the later steps of a formula start from one of the kernel's own outputs."""

import numpy as np

from opref._propagation.enclosure import given
from opref._propagation.estimates import estimate_of
from opref._propagation.numpy_front import TracedArray
from opref._propagation.trace import Untraceable, current, untraced
from opref.bounds import rejected
from opref.dtypes import round_to, widen


def settled(x: TracedArray, output: int) -> TracedArray:
    """Exact values: the kernel's where the bound of `x` admits them, and else the golden ones.

    So an output that is wrong does not make wrong results of those that follow from it look right.
    """
    trace = current()
    trace.joint = True
    if not trace.output_dtypes:  # a trial, which has no outputs yet
        return x
    if not 0 <= output < len(trace.output_dtypes):
        count = len(trace.output_dtypes)
        raise Untraceable(f"as_returned names output {output}, but they are 0 to {count - 1}")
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
