"""Probes of where the elements lie: views of each operand, and outputs that are inputs."""

from collections.abc import Iterator, Sequence
from functools import partial

from opconform._model.layouts import dense_strides, lay_out, view_of
from opconform._model.tensor import ALIGNMENT, Memory, View
from opconform._probes.builder import ProbeBuilder, ProbeDraft, ProbeOperand
from opref.dtypes import Shape

_LAYOUTS = ("transposed", "step", "pitched", "offset", "misaligned", "broadcast", "reversed")
_FLIPPED_AXES = {"flipped-first": (0, 2), "flipped-second": (1, 3), "flipped-last": (-1, 2)}
# Heads that were split off a projection of tokens, and images that are stored as NHWC.
MODEL_ORDERS = {"split-heads": (0, 2, 1, 3), "channels-last": (0, 2, 3, 1)}
_MOST_OPERANDS = 8


def views(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for turn, signature in enumerate(builder.cover):
        for draft in builder.call(signature, builder.shape):
            for layout in (*_LAYOUTS, "mixed") if turn < 3 else ("transposed", "mixed"):
                yield draft.viewed(f"all-{layout}", partial(operand_view, layout))
        # The second signature takes another call, such as the reduction of another axis.
        for draft in builder.call(signature, builder.shape, 0 if builder.op.elementwise else turn):
            if signature in builder.deep:
                yield from _one_at_a_time(draft, 3 if turn else _MOST_OPERANDS)
    for draft in builder.call(builder.main, (2, 5, 3, 7)):
        for x in some_operands(draft):
            if len(x.tensor.shape) == 4:
                view = operand_view("channels-last", x)
                yield draft.changed(f"{x.name}-channels-last", {x.position: {"view": view}})
    for shape in ((), (67, 259), (1031, 3)):
        for draft in builder.call(builder.main, shape):
            for layout in ("transposed", "mixed") if shape else ("offset",):
                yield draft.viewed(f"all-{layout}-{draft.case.id}", partial(operand_view, layout))


def in_place(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    if not builder.op.elementwise or builder.op.derived:
        return
    for signature in builder.cover:
        large = [(40_001,)] if signature is builder.main else []
        for draft in (
            d for shape in (builder.shape, *large) for d in builder.call(signature, shape)
        ):
            case, out = draft.case, draft.case.outputs[0]
            for x in draft.data:
                alike = (x.tensor.shape, x.tensor.dtype) == (out.shape, out.dtype)
                if alike and not x.written and 0 not in case.aliases:
                    name = f"out-is-{x.name}-{case.id}"
                    shared = draft.but(name, aliases={**case.aliases, 0: x.position})
                    yield shared
                    if signature in builder.deep and len(out.shape) > 1:
                        yield shared.viewed(f"{name}-mixed", partial(operand_view, "mixed"))


def huge_offsets(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Few elements, so far apart that their offsets pass 2**31 and 2**32."""
    for signature in builder.deep:
        for draft in builder.call(signature, (3, *builder.shape[1:])):
            for x in some_operands(draft):
                shape = x.tensor.shape
                if x.tensor.size and shape[:1] > (1,):
                    for power in (31, 32):
                        stride = 2**power // (shape[0] - 1) + 4096
                        # An offset that wraps still lands in the mapping, where it harms nothing.
                        view = view_of(shape, (stride, *dense_strides(shape)[1:]), 2**31)
                        changes = {x.position: {"view": view, "memory": Memory.SPARSE}}
                        yield draft.changed(f"{x.name}-past-2e{power}", changes)


def some_operands(draft: ProbeDraft, most: int = _MOST_OPERANDS) -> list[ProbeOperand]:
    """The first operands and the last, which is an output. Scalars have no strides to vary."""
    operands = [x for x in draft.operands if not (x.part and x.part.scalar)]
    return operands if len(operands) <= most else [*operands[: most - 1], operands[-1]]


def _one_at_a_time(draft: ProbeDraft, most: int) -> Iterator[ProbeDraft]:
    for x in some_operands(draft, most):
        for layout in _LAYOUTS:
            if view := operand_view(layout, x):
                yield draft.changed(f"{x.name}-{layout}", {x.position: {"view": view}})


def operand_view(layout: str, x: ProbeOperand) -> View | None:
    """The view for a layout, or None where the layout makes no difference to such a tensor."""
    shape, dense = x.tensor.shape, dense_strides(x.tensor.shape)
    view: View | None
    if not x.tensor.size:
        return None
    if layout == "offset":  # aligned, which tells an ignored offset from a misaligned one
        view = view_of(shape, dense, ALIGNMENT * (x.position + 1))
    elif layout == "misaligned":
        view = view_of(shape, dense, 1)
    elif layout == "pitched":  # the first columns of a wider matrix
        view = view_of(shape, dense_strides((*shape[:-1], *(n + 3 for n in shape[-1:]))))
    elif layout == "packed":  # at rank 2, that is what "pitched" tests
        view = packed(shape, 1) if len(shape) > 2 else None
    elif layout in _FLIPPED_AXES:  # with no other axis, that is what "reversed" tests
        axis, least_rank = _FLIPPED_AXES[layout]
        view = flipped(shape, axis) if len(shape) >= least_rank else None
    elif layout in MODEL_ORDERS:
        view = permuted(shape, MODEL_ORDERS[layout]) if len(shape) == 4 else None
    else:  # "broadcast" repeats the first wide axis at even positions and the second at odd ones
        view = lay_out(layout, shape, x.position, written=x.distinct)
    return None if view == View(dense, 0, x.tensor.size) else view


def packed(shape: Shape, axis: int) -> View | None:
    """The second of three tensors that are joined along `axis`, as K is in a packed QKV.

    It is dense from that axis on, so its only gaps lie between its outer slices.
    """
    if not 0 < axis < len(shape):
        return None
    strides = dense_strides((*shape[:axis], 3 * shape[axis], *shape[axis + 1 :]))
    return view_of(shape, strides, shape[axis] * strides[axis])


def permuted(shape: Shape, order: Sequence[int]) -> View | None:
    """In memory the axes lie in this order, the outermost first. A lower rank takes what it has."""
    missing = len(order) - len(shape)
    own = [axis - missing for axis in order if axis >= missing]
    if missing < 0 or own == sorted(own):
        return None
    stored = dense_strides(tuple(shape[axis] for axis in own))
    return view_of(shape, tuple(stored[own.index(axis)] for axis in range(len(shape))))


def flipped(shape: Shape, axis: int) -> View | None:
    if not -len(shape) <= axis < len(shape) or shape[axis] < 2:
        return None
    strides = list(dense_strides(shape))
    strides[axis] *= -1
    return view_of(shape, tuple(strides))
