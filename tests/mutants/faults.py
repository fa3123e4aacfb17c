"""Runs an operator's probes on a planted fault, and weighs the causes that they name."""

import contextlib
import functools
import itertools
import random
from collections import Counter
from dataclasses import dataclass

import opref
from mutants.catalogue import Fault
from opconform._model.result import FAULTS, Result, Status, cause_of
from opconform._model.settings import Settings
from opconform._probes import GROUPS, OPT_IN, probes
from opconform._runner.batch import batched
from opconform._runner.capacity import footprint
from opconform._runner.workers.pool import WorkerPool

_OPT_IN = {"index-32": "huge-offset"}
_MEMORY = 2**32


@dataclass(frozen=True)
class Verdict:
    """`results` holds the probes that failed, and those on which the harness itself did."""

    fault: Fault
    results: list[Result]

    @property
    def classes(self):
        """How many failing probes name each class first. None counts those that name none."""
        causes = (cause_of(result) for result in self.results if result.status in FAULTS)
        return Counter(cause and cause.defect for cause in causes)

    @property
    def complaint(self):
        classes, defect = self.classes, self.fault.defect
        for result in self.results:
            if result.status is Status.ERROR or any(f.kind == "warning" for f in result.findings):
                return f"the harness failed on {result.id}: {result.findings[-1].message}"
        if not classes:
            return "missed"
        if wrong := classes.keys() - {defect, None}:
            return f"wrong cause: {', '.join(sorted(wrong))}"
        if 2 * classes[defect] <= classes.total():
            return f"only {classes[defect]} of {classes.total()} failing probes name the class"
        return None


def judge(fault, backend, seed, most):
    """The probes go through the pool of `opconform run`, until `most` have failed if it is set."""
    with contextlib.closing(WorkerPool(Settings(backend, seed), 1, _MEMORY)) as pool:
        results = pool.run(_batches(fault.op, _OPT_IN.get(fault.defect)))
        failed = (r for r in results if r.status in {*FAULTS, Status.ERROR})
        return Verdict(fault, list(itertools.islice(failed, most)))


@functools.cache
def _batches(op, opted):
    groups = [group for group in GROUPS if group == opted or group not in OPT_IN]
    cases = probes(opref.get(op), groups)
    batches = list(batched((case, footprint(case, Settings().compare)) for case in cases))
    random.Random(0).shuffle(batches)  # so that a run which stops early samples every group
    return batches
