"""Causes that lie in where the tensors are, or in what ran before. They also explain crashes."""

from opconform._judge.diagnosis import caches
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.narrow_steps import narrow_with_views
from opconform._model.causes import Cause
from opconform._model.layouts import dense_strides, lay_out, view_of
from opconform._model.tensor import ALIGNMENT, Memory, Tensor, View
from opref.dtypes import DTYPES

_FENCES = {Memory.FENCE_AFTER: "past the end", Memory.FENCE_BEFORE: "before the start"}
# Aligning every row multiplies the storage, so it is not tried on more elements than this.
_MOST_TO_ALIGN = 2**18


def _earlier_call(context: FailureContext) -> Cause | None:
    conditions = context.case.conditions
    if not (conditions.earlier and conditions.twin) or context.shows("nondeterministic"):
        return None
    # The earlier call has the same size, so if it passes, the size is not to blame.
    twin = context.with_same_values(conditions.twin)
    if context.passes(twin) and context.passes(conditions.earlier):
        text = "right as a first call, wrong after another call of the same shape"
        return Cause("stale-cache", f"{text}: a cached plan's key leaves something out")
    context.cured_by(twin)
    return None


def _earlier_values(context: FailureContext) -> Cause | None:
    case = context.case
    fresh = case.with_conditions(reused=False)
    # Without an earlier run, nothing shows that a sampler ignores its seed.
    if not case.conditions.reused or context.shows("distribution") or not context.cured_by(fresh):
        return None
    text = "right as a first call, wrong after one with other values at the same addresses"
    return Cause("stale-cache", f"{text}: a cache knows a tensor by its address alone")


def _fence(context: FailureContext) -> Cause | None:
    fenced = {i: t for i, t in context.tensors.items() if t.memory in _FENCES}
    if not fenced:
        return None
    case = context.case
    guarded = {
        i: {"memory": Memory.GUARDED, "view": _equally_aligned(t)} for i, t in fenced.items()
    }
    if not context.cured_by(case.changed(guarded)):
        return None
    for i, tensor in fenced.items():
        if context.fails(case.changed({j: guarded[j] for j in fenced if j != i})):
            # Guards show every store, and they showed none.
            place = f"{_FENCES[tensor.memory]} of {context.label(i)}"
            return Cause("oob-read", f"read {place}: it passes with ordinary guards")
    return None


def _equally_aligned(tensor: Tensor) -> View | None:
    """A view that starts as far from alignment as the tensor does when it ends at a fence.

    Otherwise a control without the fence would cure a misaligned access as well.
    """
    size = DTYPES[tensor.dtype].size_of(1)
    lead = -tensor.storage * size % ALIGNMENT // size
    if tensor.memory is Memory.FENCE_BEFORE or not lead:
        return tensor.view
    view = tensor.view or View(dense_strides(tensor.shape), 0, tensor.size)
    return View(view.strides, view.offset + lead, view.storage + lead)


def _huge_offset(context: FailureContext) -> Cause | None:
    for i, tensor in context.tensors.items():
        if tensor.memory is Memory.SPARSE:
            pitch, *rest = dense_strides(tensor.shape)
            near = view_of(tensor.shape, (pitch + ALIGNMENT, *rest), ALIGNMENT)
            if context.cured_by(
                context.case.changed({i: {"memory": Memory.GUARDED, "view": near}})
            ):
                text = f"wrong only when offsets in {context.label(i)} pass 2**31"
                return Cause("index-32", f"{text}: they are computed in 32 bits")
    return None


def _alias(context: FailureContext) -> Cause | None:
    case = context.case
    outputs = case.outputs.parts
    declared = {out: i for out, i in case.aliases.items() if outputs[out].updates}
    chosen = [i for out, i in case.aliases.items() if out not in declared]
    if chosen and context.cured_by(case.with_call(aliases=declared)):
        text = (
            f"right with an output of its own, wrong when the output is {context.label(chosen[0])}"
        )
        return Cause("alias", text)
    return None


def _layout(context: FailureContext) -> Cause | None:
    views = {i: t.view for i, t in context.tensors.items() if t.view and t.size}
    if not views or not context.cured_by(context.with_views({})):
        return None
    if narrow := narrow_with_views(context):
        return narrow
    for i, view in views.items():
        if len(views) == 1 or context.fails(context.with_views({i: view})):
            kinds = {finding.kind for finding in context.evidence.findings}
            if i < len(context.case.inputs) and kinds == {"input-modified"}:
                return None  # misreading an input does not write to it
            return _address(context, i, view) or _strides(context, i, view)
    return Cause(None, "right when dense, and when any one tensor has its view; wrong when all do")


def _address(context: FailureContext, i: int, view: View) -> Cause | None:
    """Tensor `i` fails with `view`. The cause, if that is for the address where it starts."""
    tensor, label = context.tensors[i], context.label(i)
    shape, dense = tensor.shape, dense_strides(tensor.shape)
    if view.offset and context.fails(context.with_views({i: view_of(shape, dense, ALIGNMENT)})):
        return Cause("offset", f"right at offset 0, wrong when {label} starts inside its storage")
    if view.strides != dense and (view.storage > _MOST_TO_ALIGN or 0 in view.strides):
        return None
    if view.strides == dense and DTYPES[tensor.dtype].size_of(view.offset) % ALIGNMENT == 0:
        return Cause(None, f"right at offset 0, wrong when {label} has offset {view.offset}")
    rows = view.strides if view.strides == dense else _aligned(view.strides)
    aligned = view_of(shape, rows, -view_of(shape, rows).offset % ALIGNMENT)
    shifted = view_of(shape, dense, view.offset if view.strides == dense else 1)
    if context.passes(context.with_views({i: aligned})) and context.fails(
        context.with_views({i: shifted})
    ):
        return Cause("misaligned", f"right when aligned, wrong when {label} or its rows are not")
    return None


def _aligned(strides: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(stride if abs(stride) == 1 else stride * ALIGNMENT for stride in strides)


def _strides(context: FailureContext, i: int, view: View) -> Cause:
    tensor, label = context.tensors[i], context.label(i)
    least = min((s for s, n in zip(view.strides, tensor.shape, strict=True) if n > 1), default=1)
    if least <= 0:
        stepped = lay_out("step", tensor.shape)
        assert stepped
        if not context.fails(context.with_views({i: stepped})):
            defect, stride = (
                ("neg-stride", "a negative stride") if least else ("stride-0", "stride 0")
            )
            return Cause(defect, f"right with positive strides, wrong when {label} has {stride}")
        view = stepped
    if _needs_one_layout(context, i, view):
        text = f"right when all tensors share a layout, wrong when that of {label} differs"
        return Cause("mixed-layout", text)
    defect = "strided-in" if i < len(context.case.inputs) else "strided-out"
    return Cause(defect, f"right when dense, wrong when {label} is strided")


def _needs_one_layout(context: FailureContext, i: int, view: View) -> bool:
    """Whether tensor `i` may have `view` if the other tensors of its shape have it too."""
    shape = context.tensors[i].shape
    others = [j for j, t in context.tensors.items() if t.shape == shape and j != i]
    # A kernel that ignores all strides also passes when all are transposed, but not when stepped.
    views = (view, lay_out("step", shape))
    shared = (context.with_views(dict.fromkeys([i, *others], each)) for each in views)
    if not (others and context.all_pass(shared)):
        return False
    # A product's shapes may be equal by chance, and an input's view may only leave a fast path.
    alone = (context.with_views({j: view}) for j in others)
    return context.op.elementwise or any(map(context.fails, alone))


# In this order: each takes one complication away, and the later rules then see a plainer case.
RULES = (_earlier_call, _earlier_values, caches.by_address, _fence, _huge_offset, _alias, _layout)
