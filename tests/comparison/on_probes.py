"""Both bounds on an operator's own probes, with real kernels' results between them."""

import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import opref
from comparison.bounds import causes, derived, is_open, width
from opconform._backends import load_backend
from opconform._backends.base import Unsupported
from opconform._data import draw
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.poison import POISONS
from opconform._probes import probes
from opref.dtypes import is_float

ORDINARY = ("dtype", "axis", "attribute")
EDGES = ("value", "slice", "accumulate", "boundary")
_MOST_ELEMENTS = 2**15


@dataclass
class Measured:
    """Of one operator.

    Attributes:
        ratios: Derived width over stated width, for ordinary elements.
        counts: Of probes, of elements, of those "opened" by the derived bound alone, and of each
            backend's results.
        seconds: What evaluating the "stated" and the "derived" bound took.
        outside: By backend and cause, the results that only the derived bound rejects.
        examples: The first of each of those.
    """

    ratios: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    seconds: Counter = field(default_factory=Counter)
    outside: Counter = field(default_factory=Counter)
    examples: dict = field(default_factory=dict)


def cases_of(op, groups):
    """In the operator's first dtypes, which are float32 wherever it takes that."""
    usual = {*op.signatures[0].inputs}
    return [
        case
        for case in probes(op, groups)
        if all(x.dtype in usual for x in case.inputs if x)
        if min(x.size for x in case.tensors) and max(x.size for x in case.tensors) <= _MOST_ELEMENTS
    ]


def results_of(case, op, backend, call, inputs):
    """None if the backend does not make that call."""
    try:
        backend.admit(case)
    except Unsupported:
        return None
    run = GuardedCall(case, op, call.attrs, inputs).run(backend, POISONS[0])
    return None if run.refusal else run.outputs


def measure(name, backends):
    op, found = opref.get(name), Measured()
    kernels = {backend: load_backend(backend) for backend in backends}
    for case in cases_of(op, ORDINARY + EDGES):
        call, inputs = draw(case, op, 0)
        bounds = []
        for kind, evaluate in (("stated", opref.Operator.evaluate), ("derived", derived)):
            start = time.process_time()
            bounds.append(evaluate(op, call, inputs))
            found.seconds[kind] += time.process_time() - start
        pairs = list(zip(*bounds, strict=True))
        found.counts["probes"] += 1
        for (stated, own), spec in zip(pairs, call.outputs, strict=True):
            found.counts["elements"] += spec.size
            found.counts["opened"] += int(np.sum(is_open(own) & ~is_open(stated)))
            if case.id.split("/")[2] in ORDINARY and not case.id.endswith("edges"):
                found.ratios.append(_ratios(stated, own, spec.dtype))
        for backend, kernel in kernels.items():
            results = results_of(case, op, kernel, call, inputs)
            for pair, spec, got in zip(pairs, call.outputs, results or (), strict=False):
                found.counts[backend] += got.size
                for cause, mask in causes(*pair, got, spec.dtype).items():
                    found.outside[backend, cause] += int(mask.sum())
                    example = _example(case.id, inputs, pair[1], got, mask)
                    found.examples.setdefault((backend, cause), example)
    return found


@np.errstate(all="ignore")
def _ratios(stated, own, dtype):
    """Without the elements that both hold exact. A width counts as one rounding at least."""
    if not is_float(dtype):
        return np.empty(0)
    judged = ~(is_open(stated) | is_open(own)) & np.isfinite(stated.value) & (stated.value != 0)
    theirs, ours = (width(each, dtype)[judged] for each in (stated, own))
    rounding = np.abs(stated.value[judged]) * 2.0**-24
    counted = (theirs > 0) | (ours > 1.01 * rounding)
    return (np.maximum(ours, rounding) / np.maximum(theirs, rounding))[counted]


def _example(case_id, inputs, own, got, mask):
    at = tuple(np.argwhere(mask)[0].tolist())
    given = [float(x[at]) for x in inputs if x is not None and x.shape == got.shape]
    return f"{case_id} {list(at)}: {given} gives {got[at]}, not {own.value[at]}"
