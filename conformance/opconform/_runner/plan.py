"""What a run has to do, and the header that lets a reader check that it did."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from opconform._expectations.file import Expectations
from opconform._model.case import Case
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._report.coverage.scope import HEADER_KEY, OperatorScope
from opconform._report.dumps.collector import DumpCollector
from opconform._report.ledger import Asked, checksum, id_key
from opconform._report.rerun import environment
from opconform._report.results_file import Stored
from opconform._report.targets import Targets
from opconform._runner.batch import Batch
from opconform._runner.capacity import footprint, machine, too_large
from opconform._runner.rerun_failed import EarlierFailures
from opconform._runner.timed_cases import TimedCases
from opconform._runner.workload import CaseSubset, Workload, gather
from opconform._suite.digests import code_digests, data_digest
from opconform._suite.selection import Selection
from opconform._suite.support import StandIns
from opconform._suite.trials import IN_FULL, DtypeTrials
from opconform._suite.unprobed import asks_for_probes, unprobed_errors
from opref import Operator


class Workers(Protocol):
    """Whatever runs the cases, as a `WorkerPool` does."""

    @property
    def description(self) -> str: ...

    @property
    def lacking(self) -> Mapping[str, str]: ...

    def run(self, batches: Iterable[Batch], *, last: bool = False) -> Iterator[Result]: ...

    def close(self) -> None:
        """End the workers. Local ones start again when a later `run` needs them."""


@dataclass(frozen=True)
class ExecutionOptions:
    """How a run is carried out. None of it changes the verdict on a case that runs."""

    jobs: int | None = None
    devices: tuple[int, ...] = ()
    scheduler: str | None = None
    max_elements: int | None = None
    max_memory: int | None = None
    shard: tuple[int, int] = (1, 1)
    earlier_failures: EarlierFailures | None = None
    results: Path | None = None
    resume: bool = False
    reports: Targets | None = None
    dump_on_fail: Path | None = None


@dataclass(frozen=True)
class Planner:
    selection: Selection
    settings: Settings
    execution: ExecutionOptions
    expectations: Expectations
    dumps: DumpCollector
    workers: Workers
    memory: int
    baseline: Workers | None = None

    def plan(
        self, earlier: Stored | None, note: Callable[[str], None]
    ) -> tuple[Workload, dict[str, Any]]:
        """What there is to do, and the first line of the results file."""
        selection, settings, execution = self.selection, self.settings, self.execution
        failures = execution.earlier_failures
        done = {result.id for result in earlier.results} if earlier else ()
        subset = CaseSubset(execution.shard, failures.includes if failures else None, done)
        # A resumed or repeated run makes the probes that the earlier one did.
        repeated = earlier or failures
        before = repeated.header if repeated else None
        stand_ins = StandIns(
            lambda: self.workers.lacking,
            self.expectations.profile,
            None if before is None else before.get("lacking", ()),
        )
        trials = DtypeTrials(
            self._outcome,
            lambda: self.workers.lacking,
            None if before is None else before.get(IN_FULL, {}),
        )
        on_backend = dataclasses.replace(selection, stand_in=stand_ins, trials=trials)
        items = self.expectations.items(on_backend, note)
        items = itertools.chain(items, unprobed_errors(selection, stand_ins.given))
        items = map(self.dumps.marked, failures.with_gone(items) if failures else items)
        operators = selection.catalogue.operators
        to_time = TimedCases(named=bool(selection.ids)) if settings.time else None
        workload = gather(
            items, operators, subset, settings.compare, self.memory, execution.max_elements, to_time
        )
        probed = workload.groups.keys() - stand_ins.given if asks_for_probes(selection) else ()
        header: dict[str, Any] = {
            "command": "run",
            "paths": [str(path) for path in selection.paths],
            "filters": selection.filters,
            **dataclasses.asdict(settings),
            **self.expectations.header,
            "runtime": self.workers.description,
            "environment": environment(),
            "lacking": stand_ins.given,
            **_due_results(selection, workload, execution),
            HEADER_KEY: to_cover(operators, workload.groups, probed),
        }
        if settings.time:
            header["machine"] = machine()
        if self.baseline:
            header["baseline_runtime"] = self.baseline.description
        if trials.found:
            header[IN_FULL] = trials.found
        if execution.results:  # digests take time, and only a results file has a use for them
            header |= {"contents": code_digests(settings), "data": data_digest(workload.data_files)}
        return workload, header

    def _outcome(self, trial: Case) -> Result:
        admitted = self.expectations.admit(trial)
        if isinstance(admitted, Result):
            return admitted
        needed = footprint(admitted, self.settings.compare)
        skipped = too_large(admitted, needed, self.memory, self.execution.max_elements)
        (result,) = [skipped] if skipped else self.workers.run([Batch.of([admitted], needed)])
        return result


def to_cover(
    operators: Mapping[str, Operator], groups: Mapping[str, set[str]], probed: Collection[str]
) -> dict[str, dict[str, Any]]:
    """The scope of each declared operator with a selected case, whichever shard has that case.

    Args:
        groups: For each operator with a selected case, the groups that its probes are from.
        probed: The operators whose usual groups were asked for, and which the backend has.
    """
    scopes = {
        name: OperatorScope.of(operators[name], groups[name] if name in probed else None)
        for name in sorted(groups)
        if name in operators
    }
    return {name: dataclasses.asdict(scope) for name, scope in scopes.items()}


def _due_results(
    selection: Selection, workload: Workload, execution: ExecutionOptions
) -> dict[str, Any]:
    """The part of the header that says which results are due; see `Ledger`."""
    empty_shard = execution.shard != (1, 1) and workload.selected and not workload.due
    failures = execution.earlier_failures
    must_execute = failures is None or failures.must_execute(len(workload.due))
    due = set(workload.due) if selection.ids else ()
    asked = Asked(
        ops=sorted(set(selection.ops) - workload.ops_outside),
        ids=sorted({name for name in selection.ids if id_key(name) in due}),
        anything=must_execute and not empty_shard,
    )
    return {
        "suite": workload.digest,
        "suite_cases": workload.selected,
        "suite_ids": checksum(workload.selected_keys),
        "shard": "{}/{}".format(*execution.shard),
        "rerun_of": str(failures.path) if failures else None,
        "cases": len(workload.due),
        "ids": checksum(sum(workload.due)),
        "asked": dataclasses.asdict(asked),
    }
