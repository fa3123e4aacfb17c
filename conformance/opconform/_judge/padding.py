"""The padding of blocked tensors: what a kernel may leave there, and what it may count on."""

from collections.abc import Iterator, Sequence

import numpy as np

from opconform._memory.buffers import Buffer
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.storage import PLAIN
from opref import Operator, Refused
from opref.bounds import Estimate, rejected
from opref.dtypes import DTYPES, Array, bits, dtype_name
from opref.spec import Attrs, Spec


def may_hold_anything(case: Case, op: Operator) -> bool:
    """Whether some input has padding, which the operator has no need to find zero.

    A product or a reduction may add up whole blocks, so it does have that need.
    """
    padded = any(x and x.has_padding for x in case.inputs)
    return padded and not op.random and (op.elementwise or op.family == "pooling")


def results_of_zeros(
    case: Case, op: Operator, attrs: Attrs, values: Sequence[Array | None]
) -> list[Estimate] | None:
    """What an elementwise kernel leaves in padding if it computes whole blocks, as CANN's do."""
    if not op.elementwise:
        return None
    inputs: list[Array | None] = []
    for tensor, x in zip(case.inputs, values, strict=True):
        if tensor is None or x is None:
            inputs.append(None)
        elif tensor.format != PLAIN:
            inputs.append(np.zeros((1,) * x.ndim, DTYPES[tensor.dtype].numpy))
        elif x.size == 1:
            inputs.append(x)
        else:
            return None
    specs = (x if x is None else Spec(x.shape, dtype_name(x.dtype), x) for x in inputs)
    try:
        call = op.plan(case.inputs.like(specs), attrs, omit=case.outputs.omitted)
    except Refused:
        return None
    return op.evaluate(call, inputs) if all(x.size == 1 for x in call.outputs) else None


def spoiled(buffer: Buffer, computed: Estimate | None) -> Iterator[Finding]:
    """A blocked tensor's padding holds zeros, on which the next kernel may count."""
    left = buffer.tensor.padding(buffer.array)
    left = left[bits(left) != np.zeros((), bits(left).dtype)]
    if computed and left.size:
        left = left[rejected(_spread(computed, left.size), left)]
    if left.size:
        label, besides = buffer.label, " or the result for zeros" if computed else ""
        message = f"left {left.size} elements of the padding of {label} other than zero{besides}"
        yield Finding("out-of-view", message, {"where": f"the padding of {label}"})


def _spread(one: Estimate, count: int) -> Estimate:
    """The estimate of one element, for so many."""
    error = None if one.error is None else np.ravel(one.error)
    value = np.repeat(one.value, count)
    return Estimate(value, error, np.ravel(one.underflow), False, np.ravel(one.unspecified))


def leaked(label: str, clean: Array, dirty: Array) -> Iterator[Finding]:
    """`clean` is an output when the inputs' padding is zero, and `dirty` when it is not."""
    if count := np.count_nonzero(bits(clean) != bits(dirty)):
        message = f"{count} of {clean.size} elements of {label} depend on the padding of an input"
        yield Finding("dirty-read", message, {"where": f"{label}, from padding"})
