"""The strategy for valid cases of any declaration. A row can express every one of them."""

import contextlib
import hashlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from opconform import _data
from opconform._casefiles.dialects.signatures import main_input
from opconform._data.declared_cases import case_boundaries, must_differ, sample_case
from opconform._fuzz import calls, values
from opconform._fuzz.calls import CHOICES, SELDOM
from opconform._model.case import Case
from opconform._model.layouts import view_of
from opconform._model.sources import Values
from opconform._model.tensor import Tensor, View
from opref import Operator, Refused
from opref.dtypes import Array, bits
from opref.spec import MAX_RANK, Signature

PREFIX = "fuzz/"
# Each change of a dense layout, and the axis that it applies to.
_LAYOUT_CHANGES = st.lists(
    st.tuples(
        st.sampled_from(("step", "offset", "innermost", "reverse", "pad", "repeat")),
        st.integers(0, MAX_RANK - 1),
    ),
    min_size=1,
    max_size=3,
)


def signatures_in(op: Operator, dtypes: Collection[str]) -> list[Signature]:
    """Those whose first tensor or data has one of the dtypes, as for `run`. With none, all."""
    places = (0, main_input(op))
    return [
        each
        for each in op.signatures
        if not dtypes or any((*each.inputs, *each.outputs)[i] in dtypes for i in places)
    ]


@st.composite
def cases(
    draw: st.DrawFn, op: Operator, most: int, seed: int, dtypes: Collection[str] = ()
) -> Case | None:
    """A case of `op`. None if the contract refuses it, or a tensor has over `most` elements."""
    signature = draw(st.sampled_from(signatures_in(op, dtypes)))
    sample = calls.sample(draw, op, signature, most)
    if sample is None:
        return None
    try:
        case = sample_case(op, "", sample, signature)
    except Refused:
        return None
    chosen: dict[str, object] = {}
    for attr in op.attrs:
        options = values.attribute(attr)
        if options is not None and attr.name not in signature.attrs and draw(SELDOM):
            wanted = {**chosen, attr.name: draw(options)}
            with contextlib.suppress(Refused):
                case, chosen = sample_case(op, "", sample, signature, wanted), wanted
    if max(tensor.size for tensor in case.tensors) > most:
        return None
    case = _laid_out(draw, _in_place(draw, op, _filled(draw, op, case)))
    return _with_valid_values(op, replace(case, id=f"{PREFIX}{op.name}/{_digest(case)}"), seed)


def _filled(draw: st.DrawFn, op: Operator, case: Case) -> Case:
    changes = {}
    for i, part in enumerate(case.inputs.parts):
        if (tensor := case.inputs[i]) and not tensor.fixed:
            points = case_boundaries(op, part.name, case.attrs)
            changes[i] = {"source": values.source(draw, tensor, part, points)}
    return case.changed(changes)


def _in_place(draw: st.DrawFn, op: Operator, case: Case) -> Case:
    if not op.elementwise or case.aliases or not draw(SELDOM):
        return case
    out, parts = case.outputs[0], case.inputs.parts
    alike = [
        i
        for i, x in enumerate(case.inputs)
        if x and (x.shape, x.dtype) == (out.shape, out.dtype)
        if not (x.fixed or parts[i].scalar)
    ]
    return case.with_call(aliases={0: alike[draw(CHOICES) % len(alike)]}) if alike else case


def _laid_out(draw: st.DrawFn, case: Case) -> Case:
    count, changes = len(case.inputs), {}
    for i, tensor in enumerate((*case.inputs, *case.outputs)):
        if tensor and not tensor.fixed and i - count not in case.aliases and draw(SELDOM):
            distinct = i >= count or i in case.aliases.values() or must_differ(case.inputs.parts[i])
            changes[i] = {"view": _view(tensor, draw(_LAYOUT_CHANGES), distinct=distinct)}
    return case.changed(changes)


def _view(tensor: Tensor, changes: list[tuple[str, int]], *, distinct: bool) -> View | None:
    shape, rank = tensor.shape, len(tensor.shape)
    inner_first, steps, pads, lead = list(range(rank))[::-1], [1] * rank, [0] * rank, 0
    for change, number in changes:
        axis = rank - 1 - number % (rank or 1)
        if change == "offset" or not rank:
            lead += number + 1
        elif change == "innermost":
            inner_first.insert(0, inner_first.pop((number + 1) % rank))
        elif change == "pad":
            pads[axis] += 3
        else:
            repeat = 1 if distinct else 0  # what is written, and offsets, must not overlap
            steps[axis] *= {"step": 2, "reverse": -1, "repeat": repeat}[change]
    strides, reach = [0] * rank, 1
    for axis in inner_first:
        strides[axis] = reach * steps[axis]
        reach *= max(shape[axis] * abs(steps[axis]), 1) + pads[axis]
    return view_of(shape, tuple(strides), lead) if tensor.size else None


def _with_valid_values(op: Operator, case: Case, seed: int) -> Case:
    """Apply the operator's `prepare` now, since it is not applied to a row's explicit values."""
    arrays = {
        i: x.source.array
        for i, x in enumerate(case.inputs)
        if x and not x.fixed and isinstance(x.source, Values)
    }
    if op.prepare:
        _, inputs = _data.draw(case.changed({i: {"view": None} for i in arrays}), op, seed)
        arrays = {i: np.asarray(inputs[i]) for i in arrays}
    return case.changed({i: {"fixed": True, "source": _compact(x)} for i, x in arrays.items()})


def _compact(array: Array) -> Values:
    constant = np.unique(bits(array)).size == 1
    return Values(array.reshape(-1)[:1].reshape(()) if constant else array)


def _digest(case: Case) -> str:
    digest = hashlib.blake2b(repr((case.attrs, case.aliases)).encode(), digest_size=5)
    for tensor in (*case.inputs, *case.outputs):
        if tensor and isinstance(tensor.source, Values):
            digest.update(tensor.source.array.tobytes())
            tensor = replace(tensor, source=None)
        digest.update(repr(tensor).encode())
    return digest.hexdigest()
