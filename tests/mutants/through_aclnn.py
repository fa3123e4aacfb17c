"""The faults of the test library again, with it behind the aclnn-cpu stand-in and its binding.

Then once more as an A2 under the shipped profile, which must not excuse them.
"""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

from mutants import shared_probes
from mutants.build import backend_for
from mutants.faults import MEMORY
from opconform._expectations.file import Expectations
from opconform._model.result import FAULTS, Result, Status
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.workers.pool import WorkerPool

# Each must stay out of reach: one that is caught after all has to leave this list.
INEXPRESSIBLE = {
    "absolute-strides": "aclnn has no negative strides",
    "int32-offsets": "its probe maps gigabytes that are never touched, which a copy would touch",
    "loads-whole-vector": "a stray read shows only at an inaccessible page, and a device has none",
    "softplus-unshifted": "no aclnn function runs the softplus kernel",
}
# Likewise, what is no fault on an A2.
ALLOWED_ON_A2 = {"stores-whole-words": "its last word ends in the padding that CANN requires"}


def problems(verdicts, library, seed, jobs, brief=False):
    """Runs each fault's probes until one fails, first those that failed without aclnn."""
    plain = _StandIn("aclnn-cpu", None, library, seed, INEXPRESSIBLE)
    catches = plain.catches(verdicts, jobs, {})
    reached = [verdict for verdict in verdicts if catches[verdict.fault.name]]
    if brief:  # the first of each kind, and all that the padding might hide
        firsts = {verdict.fault.kind: verdict for verdict in reversed(reached)}
        reached = [v for v in reached if v is firsts[v.fault.kind] or _strays(v)]
    chip = _StandIn("aclnn-cpu:A2", "ascend-a2", library, seed, ALLOWED_ON_A2)
    return [*plain.problems(catches), *chip.problems(chip.catches(reached, jobs, catches))]


def _strays(verdict):
    return any(f.kind == "out-of-bounds" for result in verdict.results for f in result.findings)


class _StandIn:
    def __init__(self, backend, expect, library, seed, beyond):
        self.backend, self.library, self.seed, self.beyond = backend, library, seed, beyond
        self.expectations = Expectations(Settings(expect=expect), print)

    def catches(self, verdicts, jobs, likely):
        """By the fault's name, the first case that fails."""

        def first_catch(verdict):
            name, failed = verdict.fault.name, {result.id for result in verdict.results}
            # The verdict may have stopped early, at probes that aclnn cannot express.
            cases = sorted(
                itertools.chain(*shared_probes.for_fault(verdict.fault)),
                key=lambda case: (case.id not in failed, sum(t.size for t in case.tensors)),
            )
            if name in self.beyond:
                cases = cases[: len(failed)]
            cases = [likely[name], *cases] if name in likely else cases
            with self._pool(name) as pool:
                return next((case for case in cases if self._status(pool, case) in FAULTS), None)

        with ThreadPoolExecutor(jobs) as threads:
            names = (verdict.fault.name for verdict in verdicts)
            return dict(zip(names, threads.map(first_catch, verdicts), strict=True))

    def problems(self, catches):
        backend, found = self.backend, []
        print(f"\nthrough {backend}: {sum(map(bool, catches.values()))} of {len(catches)} caught")
        with self._pool("baseline") as baseline:
            for name, case in catches.items():
                if name in self.beyond and not case:
                    print(f"    not {name}: {self.beyond[name]}")
                elif name in self.beyond:
                    found.append(f"{name}: is listed as beyond {backend}, but {case.id} catches it")
                elif not case:
                    found.append(f"{name}: missed through {backend}")
                elif self._status(baseline, case) is not Status.PASS:
                    found.append(f"{name}: on {backend}, {case.id} does not pass without the fault")
        return found

    def _pool(self, name):
        backend = backend_for(self.library, name).replace("lib", self.backend, 1)
        return contextlib.closing(WorkerPool(Settings(backend, self.seed), 1, MEMORY))

    def _status(self, pool, case):
        if isinstance(case := self.expectations.admit(case), Result):
            return case.status
        (result,) = pool.run([Batch.of([case], 0)])
        return result.status
