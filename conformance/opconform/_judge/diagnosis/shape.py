"""Causes that lie in the shape of a dense call. They also explain crashes."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from opconform._judge.diagnosis import sizes
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.data import for_any_shape
from opconform._judge.diagnosis.mismatches import WIDEST_VECTOR, Mismatches
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.sources import Range, Values
from opref.dtypes import Shape, is_float

_USUAL_RANKS = range(1, 5)
# An operator may have a call for every set of axes, and each control costs a run.
_MOST_CONTROLS = 12
# Rounding every axis up to a whole vector multiplies the size, so it is not tried past this.
_MOST_ROUNDED_UP = 2**20
# It takes the place of a dimension of 0: one vector of float32, so that no remainder is added.
_FILLED_LENGTH = 16


def cause(context: FailureContext) -> Cause | None:
    """The size comes last, since another size also changes the values."""
    if context.shows("fp-env", "nondeterministic"):
        return None
    rules = (_empty, _trap, _broadcast, _rank, _stale_plan, sizes.cause)
    return next(filter(None, (rule(context) for rule in rules)), None)


def main_shape(context: FailureContext) -> Shape:
    if context.op.elementwise or not context.data:
        return context.case.outputs[0].shape
    return next(iter(context.data.values())).shape


def _nonempty_controls(context: FailureContext, shape: Shape) -> list[Case]:
    controls = (c for c in context.reshaped(shape) if all(t.size for t in c.outputs))
    return list(itertools.islice(controls, _MOST_CONTROLS))


def _empty(context: FailureContext) -> Cause | None:
    if context.passes(with_elements(context)):
        return Cause("empty", "right with elements, wrong when a dimension is 0")
    return None


def with_elements(context: FailureContext) -> Case | None:
    """A control without the case's dimensions of 0, if it has any."""
    if all(tensor.size for tensor in context.case.tensors):
        return None
    filled = _filled(main_shape(context))
    return next(iter(_resized(context, _filled) or _nonempty_controls(context, filled)), None)


def _filled(shape: Shape) -> Shape:
    return tuple(n or _FILLED_LENGTH for n in shape)


def _trap(context: FailureContext) -> Cause | None:
    trapped = any(f.kind == "crash" and "SIGFPE" in f.message for f in context.evidence.findings)
    integers = any(not is_float(tensor.dtype) for tensor in context.data.values())
    if trapped and integers and context.fine_on_ordinary_data():
        text = "an integer division traps, by zero or of the least integer by -1"
        return Cause("div-trap", f"{text}: it passes with positive operands")
    return None


def _rank(context: FailureContext) -> Cause | None:
    shape = main_shape(context)
    if len(shape) in _USUAL_RANKS or 0 in shape:
        return None
    wrong = Mismatches.of(context)
    if wrong and not wrong.gross:  # another shape also changes how errors add up
        return None
    # The size stays, and so the data does.
    flat = (math.prod(shape[:-1]), math.prod(shape[-1:]))
    if not context.all_pass(_nonempty_controls(context, flat)):
        return None
    # A slip in an axis or a permutation often spares a matrix, and shows from rank 3 on.
    for rank in _USUAL_RANKS[2:] if shape else ():
        merged = (math.prod(shape[: 1 - rank]), *shape[1 - rank :])
        if any(map(context.fails, _nonempty_controls(context, merged))):
            return None
    # That control also changed every dimension, and one of those may be to blame.
    if shape and context.all_pass(_same_calls(context, _grown(shape)) or _resized(context, _grown)):
        return None
    return Cause("rank-edge", f"right at rank 2, wrong at rank {len(shape)}")


def _grown(shape: Shape) -> Shape:
    return tuple(n + 1 if n > 1 else n for n in shape)


def _resized(context: FailureContext, resize: Callable[[Shape], Shape]) -> list[Case]:
    """The case with every input resized, even if the declaration lists no such call."""
    drawn = {i: t for i, t in context.data.items() if isinstance(t.source, Range)}
    changes = {i: {"shape": resize(tensor.shape), "view": None} for i, tensor in drawn.items()}
    if any(math.prod(resize(tensor.shape)) >= _MOST_ROUNDED_UP for tensor in drawn.values()):
        return []
    control = context.replanned(context.case.changed(changes))
    return [control] if control else []


def _same_calls(context: FailureContext, shape: Shape) -> list[Case]:
    """The case's own call at another shape, unless that is too large."""
    if math.prod(shape) >= _MOST_ROUNDED_UP:
        return []
    return list(itertools.islice(context.reshaped(shape, same_call=True), _MOST_CONTROLS))


def _broadcast(context: FailureContext) -> Cause | None:
    """Right with the same values, once the inputs that are broadcast are stored in full."""
    case, kept = context.case, 2 if context.op.family == "matmul" else 0
    if not (context.op.elementwise or kept) or not case.outputs[0].size:
        return None
    leading = case.outputs[0].shape[: len(case.outputs[0].shape) - kept]
    changes = {}
    for i, tensor in context.data.items():
        shape = (*leading, *tensor.shape[len(tensor.shape) - kept :])
        pairs = zip(tensor.shape[::-1], shape[::-1], strict=False)
        spreads = kept <= len(tensor.shape) <= len(shape) and all(n in (1, m) for n, m in pairs)
        if shape != tensor.shape and spreads:
            changes[i] = {"shape": shape, "source": for_any_shape(tensor), "fixed": False}
            if context.evidence.inputs:
                changes[i] |= {
                    "source": Values(
                        np.broadcast_to(np.asarray(context.evidence.inputs[i]), shape)
                    ),
                    "fixed": True,
                }
    if not changes:
        return None
    full = context.with_inputs(lambda x: x) if context.evidence.inputs else case
    if context.passes_with_same_results(context.replanned(full.changed(changes))):
        text = f"right when {context.label(min(changes))} is stored in full"
        return Cause("broadcast", f"{text}, wrong when it is broadcast")
    return None


def _stale_plan(context: FailureContext) -> Cause | None:
    wrong = Mismatches.of(context)
    if not (wrong and wrong.gross and context.case.attrs and wrong.matches_default_attributes()):
        return None
    new, other = (
        _same_calls(context, _with_same_remainders(main_shape(context), n))[:1] for n in (1, 2)
    )
    after = [_after_default_attributes(context, control) for control in other]
    if context.all_pass(new) and after and context.fails(after[0]):
        text = "gives the answer for the default attributes, but not on a shape that is new to it"
        return Cause("stale-cache", text)
    return None


def _with_same_remainders(shape: Shape, vectors: int) -> Shape:
    """Longer by whole vectors. The last axis gains two, so that it equals no other."""
    steps = (*(1 for _ in shape[1:]), 2)
    return tuple(
        n + k * vectors * WIDEST_VECTOR if n > 1 else n for n, k in zip(shape, steps, strict=False)
    )


def _after_default_attributes(context: FailureContext, case: Case) -> Case:
    required = {a.name: case.attrs[a.name] for a in context.op.attrs if a.required}
    return case.with_conditions(earlier=case.with_call(attrs=required))
