"""Finds a kernel that takes strided tensors for dense, from the memory that it was sent."""

from collections.abc import Collection

import numpy as np

from opconform._golden.board.returned import BoardReplay
from opconform._judge.diagnosis.context import FailureContext
from opconform._model.causes import Cause
from opconform._model.layouts import is_contiguous
from opref.bounds import rejected


def ignored_strides(context: FailureContext, replay: BoardReplay) -> Cause | None:
    """The results are wrong as the tensors lie, and right if some are read as dense."""
    strided = [
        i
        for i, x in context.tensors.items()
        if x.size and x.view and not is_contiguous(x.shape, x.view)
    ]
    if not strided or _explains(context, replay, ()):
        return None
    inputs = [i for i in strided if i < len(context.case.inputs)]
    outputs = [i for i in strided if i not in inputs]
    for dense in dict.fromkeys(map(tuple, (*([i] for i in strided), inputs, outputs, strided))):
        if dense and _explains(context, replay, dense):
            defect = "strided-in" if dense[0] in inputs else "strided-out"
            text = f"takes {context.label(dense[0])} for dense, and ignores its strides"
            return Cause(defect, text, of_place=True)
    return None


def _explains(context: FailureContext, replay: BoardReplay, dense: Collection[int]) -> bool:
    """In the last call, whose poison is a number that an arbitrary result would not match."""
    case, call, regions = context.case, context.evidence.call, replay.sent.regions
    if call is None or replay.returned is None:
        return False
    try:
        inputs = case.inputs.like(
            region.values(replay.sent.data[-1], tensor, as_dense=i in dense)
            if tensor and (region := regions[i])
            else None
            for i, tensor in enumerate(case.inputs)
        )
        estimates = context.op.evaluate(call, inputs)
        for i, (tensor, estimate) in enumerate(zip(case.outputs, estimates, strict=True)):
            own = case.aliases.get(i, len(case.inputs) + i)
            region = regions[own]
            assert region
            got = region.values(replay.returned[-1], tensor, as_dense=own in dense)
            if rejected(estimate, got).any():
                return False
    except (ValueError, IndexError, TypeError):  # poison makes no valid indices
        return False
    return not all(np.all(estimate.unspecified) for estimate in estimates)
