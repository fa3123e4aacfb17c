"""Probes of the views that models make: packed slices, permutations, and one flipped axis."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from opconform._model.tensor import View
from opconform._probes.builder import ProbeBuilder, ProbeDraft, ProbeOperand
from opconform._probes.layouts import (
    MODEL_ORDERS,
    flipped,
    operand_view,
    packed,
    permuted,
    some_operands,
)
from opref.dtypes import Shape

# Any axis may become the innermost, and one is long enough for vectors.
_SHAPES = ((5, 18), (3, 5, 18), (2, 3, 5, 18))
# A kernel that tells dense from not by the strides is misled by axes of 1, and by equal ones.
_AMBIGUOUS = ((2, 2, 2), (3, 1, 18), (2, 1, 5, 18), (1, 5, 3, 1), (4, 4, 4, 4))
_USUAL_ORDERS = {3: ((1, 0, 2), (0, 2, 1)), 4: tuple(MODEL_ORDERS.values())}
_MOST_CALLS = 6

_Viewer = Callable[[ProbeOperand], View | None]


def views(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    elementwise = builder.op.elementwise
    for shape in _SHAPES[1:] if elementwise else _SHAPES:
        for turn, draft in enumerate(_distinct_calls(builder, shape)):
            yield from _slices_and_flips(draft, each_alone=not turn)
            if not (elementwise and turn):
                yield from _permutations(draft, turn)
    calls = [(builder.main, shape) for shape in (_AMBIGUOUS[::2] if elementwise else _AMBIGUOUS)]
    calls += [(s, _SHAPES[-1]) for s in builder.required[1 : 1 if elementwise else 3]]
    for signature, shape in calls:
        for draft in builder.call(signature, shape):
            yield from _on(draft, "inputs", "packed1", partial(_packed, 1))
            for order in _USUAL_ORDERS[len(shape)]:
                yield from _on(draft, "inputs", _name(order), partial(_permuted, order))
    yield from _other_signatures(builder)


def _other_signatures(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Each pair of dtypes of a cast, say, may have a loop of its own."""
    for signature in (s for s in builder.signatures if s not in builder.cover):
        for draft in builder.call(signature, builder.shape):
            for layout in ("pitched", "mixed"):
                yield draft.viewed(f"{draft.case.id},each={layout}", partial(operand_view, layout))


def _distinct_calls(builder: ProbeBuilder, shape: Shape) -> Iterator[ProbeDraft]:
    """The first calls are the axes, if it has any. An elementwise operator's are broadcasts."""
    count = len(builder.samples(shape))
    if builder.op.elementwise:
        turns: Sequence[int] = sorted({0, count - 1}) if len(shape) == 3 else (0,)
    else:
        turns = range(count) if count <= _MOST_CALLS else (*range(len(shape)), count // 2 + 2)
    for turn in turns:
        yield from builder.call(builder.main, shape, turn)


def _slices_and_flips(draft: ProbeDraft, *, each_alone: bool) -> Iterator[ProbeDraft]:
    operands = some_operands(draft, 4)
    rank = max((len(x.tensor.shape) for x in operands), default=0)
    alone = [x.name for x in operands if len(x.tensor.shape) > 1] if each_alone else []
    for axis in range(1, rank):
        for who in alone if axis == 1 and alone else ["inputs"]:
            yield from _on(draft, who, f"packed{axis}", partial(_packed, axis))
    for axis in range(-rank, 0) if rank < 4 or (each_alone and not draft.op.elementwise) else ():
        for who in ("inputs", "outputs") if each_alone and rank == 3 else ("inputs",):
            yield from _on(draft, who, f"flipped{axis}", partial(_flipped, axis))


def _permutations(draft: ProbeDraft, call: int) -> Iterator[ProbeDraft]:
    """The first call has every order for every operand. At rank 4, a later one has half of them."""
    rank = max((len(x.tensor.shape) for x in draft.operands), default=0)
    if rank not in _USUAL_ORDERS:
        return
    orders = list(itertools.permutations(range(rank)))[1:]
    for turn, order in enumerate(orders):
        if rank == 4 and draft.op.elementwise:
            yield from _on(draft, "each", f"from-{_name(order)}", partial(_in_turn, orders, turn))
        elif rank == 3 or not call or (turn + call) % 2:
            for who in ("inputs",) if call else ("inputs", "outputs"):
                yield from _on(draft, who, _name(order), partial(_permuted, order))
    for order in () if call else _USUAL_ORDERS[rank]:
        for who in ("each", *(x.name for x in draft.data[1:2])):
            yield from _on(draft, who, _name(order), partial(_permuted, order))


def _on(draft: ProbeDraft, who: str, name: str, viewer: _Viewer) -> Iterator[ProbeDraft]:
    """`who` is one operand, "inputs", "outputs" or "each". Nothing, if no view would change."""
    chosen = (
        x
        for x in draft.operands
        if x.tensor.size and who in (x.name, "each", "inputs" if x.part else "outputs")
    )
    if changes := {x.position: {"view": view} for x in chosen if (view := viewer(x))}:
        yield draft.changed(f"{draft.case.id},{who}={name}", changes)


def _packed(axis: int, x: ProbeOperand) -> View | None:
    return packed(x.tensor.shape, axis)


def _flipped(axis: int, x: ProbeOperand) -> View | None:
    return flipped(x.tensor.shape, axis)


def _permuted(order: Sequence[int], x: ProbeOperand) -> View | None:
    return permuted(x.tensor.shape, order)


def _in_turn(orders: Sequence[Sequence[int]], turn: int, x: ProbeOperand) -> View | None:
    return _permuted(orders[(turn + 5 * x.position) % len(orders)], x)


def _name(order: Sequence[int]) -> str:
    return "order" + "".join(map(str, order))
