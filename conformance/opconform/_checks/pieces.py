"""A large case as many small calls, so that the float64 reference stays small."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import psutil

from opconform._checks.cuts import Cut, Cutting, cutting_of, whole_bytes
from opconform._checks.place import Place
from opconform._checks.values import broadcasts, excusing
from opconform._data import plan, rng_for, unprepared
from opconform._memory.buffers import NoRoom
from opconform._model.case import Case
from opconform._model.sources import Values
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import Array, dtype_name, is_float
from opref.spec import Call, Inputs, Outputs, Spec

CHUNK = 1 << 15  # a few float64 arrays of this size fit in the L2 cache
_SMALLEST = 1 << 19
# Of all tensors together. A smaller reduction is kept whole, which its diagnosis needs.
_SMALLEST_TO_CUT = 1 << 22


@dataclass(frozen=True)
class Piece:
    """Part of a call, as a call of its own. It has a place in each of the whole outputs."""

    places: Sequence[Place]
    call: Call
    inputs: Inputs[Array | None]
    outputs: Outputs[Array]
    estimates: Sequence[Estimate]


def working_bytes(case: Case, op: Operator | None, compare: str) -> int | None:
    """What judging the case in pieces takes beyond its tensors. None if it is judged whole.

    It is under TTK's rules, a test of fit or a test of bias, which are about whole tensors.
    """
    if op is None or compare != "bound":
        return None
    conditions = case.conditions
    if op.elementwise:
        if case.outputs[0].size <= _SMALLEST:
            return None
    elif conditions.steered or sum(tensor.size for tensor in case.tensors) <= _SMALLEST_TO_CUT:
        return None  # steering evaluates the whole anyway
    standards = any(each.standard for each in conditions.tolerances)
    own_rule = case.origin.plugin or conditions.goldens or standards or op.random
    if own_rule or conditions.unbiased or conditions.float_modes or conditions.refusal:
        return None
    if op.elementwise:
        return 0 if _lines_up(case, op) else None
    cutting = cutting_of(op, plan(case, op))
    return cutting.working_bytes if cutting else None


def is_chunked(case: Case, op: Operator | None, compare: str) -> bool:
    return working_bytes(case, op, compare) is not None


def _lines_up(case: Case, op: Operator) -> bool:
    # The members of a list may each have a shape of their own.
    shape = case.outputs[0].shape
    alike = all(output.shape == shape for output in case.outputs) and all(
        tensor is None or part.scalar or (not part.const and broadcasts(tensor.shape, shape))
        for part, tensor in zip(case.inputs.parts, case.inputs, strict=True)
    )
    return alike and not (op.derived or op.joint or _counts_elements(case, op))


def _counts_elements(case: Case, op: Operator) -> bool:
    """Whether a result depends on the tensors' size, as the gradient of a mean does."""

    def first_results(size: int) -> list[bytes]:
        changes = {
            i: {"shape": (size,), "view": None, "source": Values(_value(i, tensor.dtype))}
            for i, tensor in enumerate((*case.inputs, *case.outputs))
            if tensor
        }
        small = case.changed(changes)
        inputs = unprepared(small, rng_for(case.id, 0))
        return [each.value[:1].tobytes() for each in op.evaluate(plan(small, op), inputs)]

    try:
        return first_results(1) != first_results(2)
    except Exception:  # judging the whole is always right, and reports a plug-in's mistake
        return True


def _value(position: int, dtype: str) -> float:
    return 1 / (position + 2) if is_float(dtype) else position + 1


def pieces(
    op: Operator,
    call: Call,
    inputs: Inputs[Array | None],
    outputs: Outputs[Array],
    excused: Sequence[Array | None] = (),
) -> Iterator[Piece]:
    """For each output, `excused` may mask the elements not to judge."""
    for piece in (_flat if op.elementwise else _boxed)(op, call, inputs, outputs):
        pairs = zip(piece.places, excused or [None] * len(outputs), strict=True)
        masks = [None if mask is None else place.of(mask) for place, mask in pairs]
        yield replace(piece, estimates=excusing(piece.estimates, masks))


def _flat(
    op: Operator, call: Call, inputs: Inputs[Array | None], outputs: Outputs[Array]
) -> Iterator[Piece]:
    shape, total = outputs[0].shape, outputs[0].size
    for start in range(0, total, CHUNK):
        place = Place(shape, slice(start, min(start + CHUNK, total)))
        ins = inputs.like(
            x if x is None or parameter.scalar else place.of(x)
            for x, parameter in zip(inputs, inputs.parts, strict=True)
        )
        yield _evaluated(op, call, ins, outputs, [place] * len(outputs))


def _boxed(
    op: Operator, call: Call, inputs: Inputs[Array | None], outputs: Outputs[Array]
) -> Iterator[Piece]:
    def piece(cutting: Cutting, ranges: Sequence[slice]) -> Piece:
        ins = inputs.like(
            x[cutting.box(i, x.shape, ranges)] if x is not None and x.ndim else x
            for i, x in enumerate(inputs)
        )
        boxes = (cutting.box(i, x.shape, ranges) for i, x in enumerate(outputs, len(inputs)))
        places = [Place(x.shape, box) for x, box in zip(outputs, boxes, strict=True)]
        return _evaluated(op, call, ins, outputs, places)

    def holds(cutting: Cutting, cut: Cut) -> bool:
        """Shapes only suggest a cut. Results must not change when a piece starts elsewhere."""
        wide, narrow = (
            piece(cutting, [own if x is cut else slice(0, min(x.step, 2)) for x in cutting.cuts])
            for own in (slice(0, min(cut.size, 3)), slice(1, 2))
        )
        return _agree(wide, narrow)

    refuted: list[Cut] = []
    while cutting := cutting_of(op, call, refuted):
        if not (false := [cut for cut in cutting.cuts if not holds(cutting, cut)]):
            break
        refuted += false
    cutting = cutting or Cutting((), whole_bytes(call))
    if refuted and cutting.working_bytes > psutil.virtual_memory().available:
        raise NoRoom(f"its reference needs about {cutting.working_bytes:,} bytes")
    return (piece(cutting, ranges) for ranges in cutting.ranges())


def _agree(wide: Piece, narrow: Piece) -> bool:
    """`wide` starts where the outputs do, and holds `narrow`."""
    for outer, inner, place in zip(wide.estimates, narrow.estimates, narrow.places, strict=True):
        shared = outer.value[place.part]
        scale = np.abs(shared, where=np.isfinite(shared), out=np.zeros(shared.shape)).max()
        if not np.allclose(shared, inner.value, 1e-7, 1e-11 * scale, equal_nan=True):
            return False
    return True


def _evaluated(
    op: Operator,
    call: Call,
    inputs: Inputs[Array | None],
    outputs: Outputs[Array],
    places: Sequence[Place],
) -> Piece:
    outs = outputs.like(place.of(got) for place, got in zip(places, outputs, strict=True))
    pairs = zip(inputs.parts, inputs, strict=True)
    specs = inputs.like(None if x is None else _spec(x, part.const) for part, x in pairs)
    own = Call(specs, outs.like(map(_spec, outs)), call.attrs)
    own = replace(own, observed=tuple(outs)) if op.joint else own
    return Piece(places, own, inputs, outs, op.evaluate(own, inputs))


def _spec(values: Array, const: bool = False) -> Spec:
    return Spec(values.shape, dtype_name(values.dtype), values if const else None)
