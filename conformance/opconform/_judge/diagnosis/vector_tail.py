"""Finds a kernel whose vector loop and scalar remainder compute different functions."""

import numpy as np

from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches
from opconform._model.causes import Cause
from opref.dtypes import Array, bits

# The remainder of a loop that takes four vectors of 64 elements at a time.
_LONGEST_TAIL = 255
_BODY = 4096
_NARROWEST_VECTOR = 4
# 2**64 over the golden ratio, which spreads the bits of one input before the next is added.
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def body_and_tail(wrong: Mismatches) -> Cause | None:
    """Equal inputs are right on one side of a point near the end, and wrong on the other."""
    context, size = wrong.context, wrong.mask.size
    if not context.op.elementwise:
        return None
    keys, bad = _input_keys(wrong), wrong.mask.ravel()
    # The positions of inputs that are right in one place and wrong in another.
    right = np.flatnonzero(~bad & np.isin(keys, keys[bad]))
    failed = np.flatnonzero(bad & np.isin(keys, keys[right]))
    if not right.size:
        return _one_input_everywhere(wrong)
    tail_is_wrong = right[-1] < failed[0]
    body, tail = (right, failed) if tail_is_wrong else (failed, right)
    length = size - tail[0]
    if body[-1] >= tail[0] or length > min(_LONGEST_TAIL, size // 2):
        return _one_input_everywhere(wrong)
    if wrong.gross and not context.fine_on_ordinary_data():
        return _one_input_everywhere(wrong)
    # Where the tail starts is known only to lie after `body` and no later than `tail`.
    places = np.arange(size).reshape(wrong.mask.shape)
    if tail_is_wrong:
        side = places >= max(body[-1] + 1, size - _LONGEST_TAIL)
        message = f"the same inputs are wrong in the last {length} elements and right before them"
    else:
        side = places < tail[0]
        message = f"the same inputs are right in the last {length} elements and wrong before them"
    return Cause("body-tail", message, {wrong.position: wrong.mask & side})


def _one_input_everywhere(wrong: Mismatches) -> Cause | None:
    """A control repeats the inputs of one wrong element, over whole vectors and a remainder."""
    context, size = wrong.context, wrong.mask.size
    element = int(np.argmax(np.nan_to_num(np.abs(wrong.got / wrong.exact - 1), nan=np.inf)))
    length = _BODY + (size % WIDEST_VECTOR if size % _NARROWEST_VECTOR else _NARROWEST_VECTOR - 1)
    operands = {i: np.repeat(wrong.operands[i][element], length) for i in context.data}
    repeated = context.about(context.as_vector(operands)) if operands else None
    if not (repeated and (found := Mismatches.of(repeated))) or repeated.shows("unwritten"):
        return None
    body, last = found.mask[:_BODY], found.mask[-1]
    if body.any() if last else not body.all():
        return None
    if last and wrong.mask.ravel()[:-WIDEST_VECTOR].any() and wrong.mask.ndim == 1:
        return None
    words = ("wrong", "right") if last else ("right", "wrong")
    message = "the same inputs are {} at the end of a tensor and {} in whole vectors".format(*words)
    return Cause("body-tail", message, {wrong.position: wrong.mask})


def _input_keys(wrong: Mismatches) -> Array:
    """For each output element, a hash of the bits of its inputs."""
    context = wrong.context
    keys: Array = np.zeros(wrong.mask.size, np.uint64)
    for i in context.data:
        values = np.broadcast_to(np.asarray(context.evidence.inputs[i]), wrong.mask.shape)
        # The shift keeps two signs of float64, which are the top bits, from cancelling.
        keys = (keys ^ keys >> np.uint64(29)) * _HASH_FACTOR + bits(values).ravel()
    return keys
