"""Models of kernels whose indices or integer results have too few bits, or saturate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_paths import INTEGER_WIDTHS, PATH_DTYPES
from opconform._model.causes import Cause
from opref.dtypes import DTYPES, Array, Kind, is_float, round_to


def of_indices(context: FailureContext) -> Cause | None:
    """An index that is kept in too few bits. Its model is surer than any control of sizes."""
    wrong = Mismatches.of(context) if not context.shows("unwritten", "nondeterministic") else None
    found = wrong and (narrow_integer(wrong) or _narrow_indices(wrong))
    if not (wrong and found and found.defect in ("narrow-index", "narrow-acc")):
        return None
    return replace(found, elements={wrong.position: wrong.mask})


def narrow_integer(wrong: Mismatches) -> Cause | None:
    """Each integer result is the right one as a narrower type keeps it."""
    if DTYPES[wrong.dtype].kind not in (Kind.SIGNED, Kind.UNSIGNED):
        return None
    context = wrong.context
    exact, got = round_to(wrong.estimate.value, wrong.dtype), wrong.output
    is_index = _picks(wrong)
    for name, kept in _narrowed(exact, with_floats=is_index):
        if (kept == got)[wrong.mask | (exact == got)].all():
            if is_index:
                return Cause("narrow-index", f"the results are the right ones, cut to {name}")
            defect = "narrow-acc" if context.op.accumulates else "narrow-path"
            return Cause(defect, f"the results are as if computed in {name}")
    lost = (exact - got)[wrong.mask].astype(np.int64)
    if context.op.accumulates and not is_index and _lacks_carries(wrong, lost):
        return Cause("narrow-acc", "the sums lack multiples of 256: partial sums wrap around")
    if _saturates(wrong):
        return Cause("saturation", f"results past the range of {wrong.dtype} stop at its ends")
    return None


def _lacks_carries(wrong: Mismatches, lost: Array) -> bool:
    """A skipped tile of equal terms also loses a round number, so the terms must differ."""
    terms = np.asarray(wrong.context.evidence.inputs[0])
    return bool((lost % 256 == 0).all() and (terms != terms.flat[0]).any())


def _picks(wrong: Mismatches) -> bool:
    """Whether the output is an index, which stays the same when the data is doubled."""
    context = wrong.context
    if not context.op.accumulates or any(t.dtype == "bool" for t in context.data.values()):
        return False

    def result(factor: int) -> Array:
        inputs = list(context.evidence.inputs)
        for i in context.data:  # signs, which no dtype overflows on
            inputs[i] = np.sign(np.asarray(inputs[i])) * factor
        return context.op.evaluate(wrong.call, inputs)[wrong.position].value

    return bool(np.array_equal(result(1), result(2)))


def _narrowed(exact: Array, *, with_floats: bool) -> Iterator[tuple[str, Array]]:
    for width in INTEGER_WIDTHS:
        for name in (f"int{width}", f"uint{width}"):
            yield name, exact.astype(name).astype(exact.dtype)
    for name in PATH_DTYPES if with_floats else ():
        yield name, as_float64(round_to(exact, name))


def _saturates(wrong: Mismatches) -> bool:
    """Whether each result is a lone operand, or a sum, difference or product, held in range."""
    least, most = DTYPES[wrong.dtype].limits
    operands = [as_float64(x) for x in wrong.operands.values()]
    if len(operands) == 2:
        operands = [join(*operands) for join in (np.add, np.subtract, np.multiply)]
    elif len(operands) != 1:
        return False
    beyond = (x for x in operands if ((x < least) | (x > most)).all() and np.isfinite(x).all())
    is_held = any((np.clip(x, least, most) == wrong.got).all() for x in beyond)
    # A choice among the operands has nothing to saturate.
    return is_held and not wrong.at(lambda x: as_float64(x) == wrong.exact).all()


def _narrow_indices(wrong: Mismatches) -> Cause | None:
    """The results are right for index inputs that are cut to a narrower type."""
    context, inputs = wrong.context, wrong.context.evidence.inputs
    for i, tensor in context.data.items():
        if not context.parts[i].holds or is_float(tensor.dtype):
            continue
        indices = np.asarray(inputs[i])
        for name, kept in _narrowed(indices, with_floats=True):
            cut = [kept.astype(indices.dtype) if k == i else x for k, x in enumerate(inputs)]
            if (kept != indices).any() and wrong.reproduced_by(cut):
                text = f"the results are as if {context.label(i)} were {name}"
                return Cause("narrow-index", text)
    return None
