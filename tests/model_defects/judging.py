"""Runs the cases of a default run on one kernel, without the diagnosis."""

import functools

import numpy as np

import opref
from opconform._backends.base import Inapplicable, Unsupported
from opconform._backends.python import PythonBackend
from opconform._judge.check_case import check_case
from opconform._model.case import Case
from opconform._model.settings import Settings
from opconform._suite.selection import Selection


@functools.lru_cache(1)
def default_cases(op, ids=(), quick=False):
    """The rows and the probes, smallest first, so that a defect is met early."""
    selection = Selection(ops=[op], ids=list(ids), probes="all", quick=quick)
    cases = (item for item in selection.items(lambda _: None) if isinstance(item, Case))
    return sorted(cases, key=lambda case: sum(tensor.size for tensor in case.tensors))


def verdicts(planted, way, cases, seed=0):
    """Each case that the kernel ran, with its findings."""
    op = opref.get(planted.op)
    backend = PythonBackend.of({op.name: planted.make(way)})
    for case in cases:
        try:
            with np.errstate(all="ignore"):
                findings = check_case(case, op, backend, Settings(seed=seed)).findings
        except (Inapplicable, Unsupported):
            continue
        yield case, [finding for finding in findings if finding.kind != "warning"]
