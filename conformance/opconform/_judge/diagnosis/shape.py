"""Causes that lie in the shape or the attributes of a dense call. They also explain crashes."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from opconform._data import plan
from opconform._judge.diagnosis.inquiry import Inquiry
from opconform._judge.diagnosis.wrong import Wrong
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.sources import Range, Values
from opconform._model.tensor import Tensor
from opref import Refused
from opref.dtypes import Shape, is_float

_USUAL_RANKS = range(1, 5)
_MOST_CONTROLS = 12
# Divisible by any vector width, and by the usual tiles.
_ROUND = 4096


def causes(inquiry: Inquiry) -> Iterator[Cause]:
    if inquiry.shows("fp-env", "nondeterministic"):
        return
    found = _empty(inquiry) or _trap(inquiry) or _rank(inquiry) or _size(inquiry)
    yield from [found] if found else []


def attributes(inquiry: Inquiry) -> Iterator[Cause]:
    """The last resort, since other attributes also move a kernel away from other bugs."""
    case, op = inquiry.case, inquiry.op
    if inquiry.shows("nondeterministic", "fp-env"):
        return
    wrong = Wrong.of(inquiry)
    if wrong and not wrong.gross and not wrong.matches_default_attributes():
        return  # the attribute may only bring out an inaccuracy
    selectors = {name for signature in op.signatures for name in signature.attrs}
    for attr in op.attrs:
        usual = next(iter(attr.samples), None) if attr.required else attr.default
        value = case.attrs.get(attr.name, usual)
        if attr.name in selectors or (usual is None and attr.required):
            continue
        if attr.coerce(value) == attr.coerce(usual):
            continue
        control = _replanned(inquiry, case.with_call(attrs={**case.attrs, attr.name: usual}))
        if control and inquiry.passes(control) and not inquiry.fine_on_ordinary_data():
            yield Cause("attr-path", f"right with {attr.name}={usual}, wrong with {value}")
            return
    absent = [i for i, tensor in enumerate(case.inputs) if tensor is None]
    for i in absent:
        full = (c for c in inquiry.reshaped(_main(inquiry)) if c.inputs[i])
        controls = [c for c in full if c.attrs == case.attrs][:1]
        if inquiry.all_pass(controls) and not inquiry.fine_on_ordinary_data():
            yield Cause("attr-path", f"right with {inquiry.label(i)}, wrong when it is omitted")
            return


def _main(inquiry: Inquiry) -> Shape:
    if inquiry.op.elementwise or not inquiry.data:
        return inquiry.case.outputs[0].shape
    return next(iter(inquiry.data.values())).shape


def _some(inquiry: Inquiry, shape: Shape) -> list[Case]:
    controls = (c for c in inquiry.reshaped(shape) if all(t.size for t in c.outputs))
    return list(itertools.islice(controls, _MOST_CONTROLS))


def _empty(inquiry: Inquiry) -> Cause | None:
    shape = _main(inquiry)
    if 0 in shape and inquiry.all_pass(_some(inquiry, tuple(n or 16 for n in shape))[:1]):
        return Cause("empty", "right with elements, wrong when a dimension is 0")
    return None


def _trap(inquiry: Inquiry) -> Cause | None:
    trapped = any(f.kind == "crash" and "SIGFPE" in f.message for f in inquiry.evidence.findings)
    integers = any(not is_float(tensor.dtype) for tensor in inquiry.data.values())
    if trapped and integers and inquiry.fine_on_ordinary_data():
        text = "an integer division traps, by zero or of the least integer by -1"
        return Cause("div-trap", f"{text}: it passes with positive operands")
    return None


def _rank(inquiry: Inquiry) -> Cause | None:
    shape = _main(inquiry)
    if len(shape) in _USUAL_RANKS or 0 in shape:
        return None
    wrong = Wrong.of(inquiry)
    if wrong and not wrong.gross:  # another shape also changes how errors add up
        return None
    # The size stays, and so the data does.
    if inquiry.all_pass(_some(inquiry, (math.prod(shape[:-1]), math.prod(shape[-1:])))):
        return Cause("rank-edge", f"right at rank 2, wrong at rank {len(shape)}")
    return None


def _size(inquiry: Inquiry) -> Cause | None:
    """Wrong whatever the values, and right at a round size."""
    shape, wrong = _main(inquiry), Wrong.of(inquiry)
    if inquiry.shows("timeout") or not math.prod(shape) or (wrong and not wrong.gross):
        return None
    if inquiry.shows("value") and not wrong:  # judged in pieces, which leaves nothing to look at
        return None
    if inquiry.op.elementwise and inquiry.evidence.inputs:
        controls = [_padded(inquiry, shape)]
    elif all(isinstance(tensor.source, Range) for tensor in inquiry.data.values()):
        larger = tuple(-(-n // 64) * 64 if n > 1 else n for n in shape)
        small = math.prod(larger) < 2**20 and larger != shape
        controls = list(inquiry.reshaped(larger, same_call=True))[:1] if small else []
    else:
        return None
    if not inquiry.all_pass(controls) or inquiry.fine_on_ordinary_data():
        return None
    # A longer slice also changes the odds, of holding no positive value for one.
    if wrong and inquiry.op.accumulates and not inquiry.fails(inquiry.fed(np.ones_like)):
        return None
    if wrong and wrong.matches_default_attributes():
        text = "gives the answer for the default attributes, but not on a shape that is new to it"
        return Cause("stale-cache", text)
    if not wrong:
        return Cause(None, "fails at this size, and passes at a round one")
    place = wrong.stretch()
    # Wrong elements all over the place point to something that the control changed by the way.
    if place is None or (not inquiry.op.elementwise and wrong.error_is_small):
        return None
    return Cause("last-tile", f"{place}; right at a round size")


def _padded(inquiry: Inquiry, shape: Shape) -> Case:
    """The same values in a vector of round length."""
    length = (math.prod(shape) // _ROUND + 1) * _ROUND
    case = inquiry.case
    inputs = list(case.inputs)
    for i, values in enumerate(inquiry.evidence.inputs):
        if (tensor := inputs[i]) and values is not None:
            if i in inquiry.data:
                values = np.resize(np.broadcast_to(values, shape), length)
            inputs[i] = Tensor(values.shape, tensor.dtype, source=Values(values), fixed=True)
    outputs = case.outputs.like(Tensor((length,), tensor.dtype) for tensor in case.outputs)
    return case.with_call(inputs=case.inputs.like(inputs), outputs=outputs).with_conditions(
        goldens={}
    )


def _replanned(inquiry: Inquiry, case: Case) -> Case | None:
    try:
        specs = plan(case, inquiry.op).outputs
    except Refused:
        return None
    return case.with_call(
        outputs=specs.like(Tensor(s.shape, s.dtype) for s in specs)
    ).with_conditions(goldens={})
