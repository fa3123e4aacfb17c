"""Causes that lie in where the tensors are, or in what ran before. They also explain crashes."""

from opconform._judge.diagnosis.inquiry import Inquiry
from opconform._model.causes import Cause
from opconform._model.layouts import dense_strides, lay_out, view_of
from opconform._model.tensor import ALIGNMENT, Memory, Tensor, View
from opref.dtypes import DTYPES

_FENCES = {Memory.FENCE_AFTER: "past the end", Memory.FENCE_BEFORE: "before the start"}
# Aligning every row multiplies the storage.
_MOST_TO_ALIGN = 2**18


def _earlier_call(inquiry: Inquiry) -> Cause | None:
    conditions = inquiry.case.conditions
    if not (conditions.earlier and conditions.twin) or inquiry.shows("nondeterministic"):
        return None
    # The earlier call has the same size, so if it passes, the size is not to blame.
    twin = inquiry.with_same_values(conditions.twin)
    if inquiry.passes(twin) and inquiry.passes(conditions.earlier):
        text = "right as a first call, wrong after another call of the same shape"
        return Cause("stale-cache", f"{text}: a cached plan's key leaves something out")
    inquiry.cured_by(twin)
    return None


def _earlier_values(inquiry: Inquiry) -> Cause | None:
    case = inquiry.case
    fresh = case.with_conditions(reused=False)
    # Without an earlier run, nothing shows that a sampler ignores its seed.
    if not case.conditions.reused or inquiry.shows("distribution") or not inquiry.cured_by(fresh):
        return None
    text = "right as a first call, wrong after one with other values at the same addresses"
    return Cause("stale-cache", f"{text}: a cache knows a tensor by its address alone")


def _fence(inquiry: Inquiry) -> Cause | None:
    fenced = {i: t for i, t in inquiry.tensors.items() if t.memory in _FENCES}
    if not fenced:
        return None
    case = inquiry.case
    guarded = {
        i: {"memory": Memory.GUARDED, "view": _equally_aligned(t)} for i, t in fenced.items()
    }
    if not inquiry.cured_by(case.changed(guarded)):
        return None
    for i, tensor in fenced.items():
        if inquiry.fails(case.changed({j: guarded[j] for j in fenced if j != i})):
            # Guards show every store, and they showed none.
            place = f"{_FENCES[tensor.memory]} of {inquiry.label(i)}"
            return Cause("oob-read", f"read {place}: it passes with ordinary guards")
    return None


def _equally_aligned(tensor: Tensor) -> View | None:
    """Ending at a page boundary misaligns the start. A control must not cure that as well."""
    size = DTYPES[tensor.dtype].size_of(1)
    lead = -tensor.storage * size % ALIGNMENT // size
    if tensor.memory is Memory.FENCE_BEFORE or not lead:
        return tensor.view
    view = tensor.view or View(dense_strides(tensor.shape), 0, tensor.size)
    return View(view.strides, view.offset + lead, view.storage + lead)


def _huge_offset(inquiry: Inquiry) -> Cause | None:
    for i, tensor in inquiry.tensors.items():
        if tensor.memory is Memory.SPARSE:
            pitch, *rest = dense_strides(tensor.shape)
            near = view_of(tensor.shape, (pitch + ALIGNMENT, *rest), ALIGNMENT)
            if inquiry.cured_by(
                inquiry.case.changed({i: {"memory": Memory.GUARDED, "view": near}})
            ):
                text = f"wrong only when offsets in {inquiry.label(i)} pass 2**31"
                return Cause("index-32", f"{text}: they are computed in 32 bits")
    return None


def _alias(inquiry: Inquiry) -> Cause | None:
    case = inquiry.case
    outputs = case.outputs.parts
    declared = {out: i for out, i in case.aliases.items() if outputs[out].updates}
    chosen = [i for out, i in case.aliases.items() if out not in declared]
    if chosen and inquiry.cured_by(case.with_call(aliases=declared)):
        text = (
            f"right with an output of its own, wrong when the output is {inquiry.label(chosen[0])}"
        )
        return Cause("alias", text)
    return None


def _layout(inquiry: Inquiry) -> Cause | None:
    views = {i: t.view for i, t in inquiry.tensors.items() if t.view and t.size}
    if not views or not inquiry.cured_by(inquiry.viewed({})):
        return None
    for i, view in views.items():
        if len(views) == 1 or inquiry.fails(inquiry.viewed({i: view})):
            return _address(inquiry, i, view) or _strides(inquiry, i, view)
    return Cause(None, "right when dense, and when any one tensor has its view; wrong when all do")


def _address(inquiry: Inquiry, i: int, view: View) -> Cause | None:
    """The tensor at `i` fails with `view`. Is it for where the elements start?"""
    tensor, label = inquiry.tensors[i], inquiry.label(i)
    shape, dense = tensor.shape, dense_strides(tensor.shape)
    if view.offset and inquiry.fails(inquiry.viewed({i: view_of(shape, dense, ALIGNMENT)})):
        return Cause("offset", f"right at offset 0, wrong when {label} starts inside its storage")
    if view.strides != dense and (view.storage > _MOST_TO_ALIGN or 0 in view.strides):
        return None
    if view.strides == dense and DTYPES[tensor.dtype].size_of(view.offset) % ALIGNMENT == 0:
        return Cause(None, f"right at offset 0, wrong when {label} has offset {view.offset}")
    rows = view.strides if view.strides == dense else _aligned(view.strides)
    aligned = view_of(shape, rows, -view_of(shape, rows).offset % ALIGNMENT)
    shifted = view_of(shape, dense, view.offset if view.strides == dense else 1)
    if inquiry.passes(inquiry.viewed({i: aligned})) and inquiry.fails(inquiry.viewed({i: shifted})):
        return Cause("misaligned", f"right when aligned, wrong when {label} or its rows are not")
    return None


def _aligned(strides: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(stride if abs(stride) == 1 else stride * ALIGNMENT for stride in strides)


def _strides(inquiry: Inquiry, i: int, view: View) -> Cause:
    tensor, label = inquiry.tensors[i], inquiry.label(i)
    least = min((s for s, n in zip(view.strides, tensor.shape, strict=True) if n > 1), default=1)
    if least <= 0:
        stepped = lay_out("step", tensor.shape)
        assert stepped
        if not inquiry.fails(inquiry.viewed({i: stepped})):
            defect, stride = (
                ("neg-stride", "a negative stride") if least else ("stride-0", "stride 0")
            )
            return Cause(defect, f"right with positive strides, wrong when {label} has {stride}")
        view = stepped
    peers = [j for j, t in inquiry.tensors.items() if t.shape == tensor.shape]
    # A kernel that ignores all strides also passes when all are transposed, but not when stepped.
    shared = (view, lay_out("step", tensor.shape))
    if len(peers) > 1 and inquiry.all_pass(inquiry.viewed(dict.fromkeys(peers, v)) for v in shared):
        text = f"right when all tensors share a layout, wrong when that of {label} differs"
        return Cause("mixed-layout", text)
    defect = "strided-in" if i < len(inquiry.case.inputs) else "strided-out"
    return Cause(defect, f"right when dense, wrong when {label} is strided")


SUSPECTS = (_earlier_call, _earlier_values, _fence, _huge_offset, _alias, _layout)
