"""One run, from selecting the cases to the exit code."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from opconform._expectations.file import Expectations
from opconform._model.errors import UsageError
from opconform._model.garbage import seldom_collecting
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._report import speed
from opconform._report.coverage.tally import CoverageTally
from opconform._report.coverage.wording import as_text
from opconform._report.dumps.collector import DumpCollector
from opconform._report.ledger import Ledger
from opconform._report.rerun import PROBLEM, rerun_command
from opconform._report.results_file import ResultsFile
from opconform._report.targets import empty_old_reports, reporting
from opconform._report.terminal import Terminal
from opconform._report.words import counted
from opconform._runner import resuming
from opconform._runner.arrivals import ArrivalCheck
from opconform._runner.capacity import usable_memory
from opconform._runner.plan import ExecutionOptions, Planner, Workers
from opconform._runner.timing import with_timings
from opconform._runner.workers.pool import WorkerPool
from opconform._runner.workload import Workload
from opconform._suite.selection import Selection
from opconform._suite.support import requiring_support


@dataclass(frozen=True)
class OwnWorkers:
    """For a kernel that no `--backend` names. The caller closes the workers.

    Attributes:
        header: Further fields for the first line of the results file.
        watch: Is shown each result.
    """

    workers: Workers
    header: Mapping[str, Any]
    watch: Callable[[Result], None]


@seldom_collecting()
def run(
    selection: Selection,
    settings: Settings,
    execution: ExecutionOptions,
    note: Callable[[str], None],
    own: OwnWorkers | None = None,
) -> int:
    empty_old_reports(execution.reports or {})
    expectations = Expectations(settings, note)
    dumps = DumpCollector(execution.dump_on_fail, settings)
    earlier = resuming.earlier(execution.results) if execution.resume else None
    earlier_failures = execution.earlier_failures
    # On a cluster, each machine decides what fits in its own memory.
    memory = execution.max_memory or (sys.maxsize if execution.scheduler else usable_memory())
    with contextlib.ExitStack() as stack:
        workers = own.workers if own else _workers(selection, settings, execution, memory)
        if not own:
            stack.callback(workers.close)
        baseline = stack.enter_context(_baseline(settings, memory))
        planner = Planner(
            selection, settings, execution, expectations, dumps, workers, memory, baseline
        )
        workload, header = planner.plan(earlier, note)
        if earlier and resuming.predates_the_probes(earlier, header):
            earlier = resuming.carry_over(earlier, header, note)
            workload, header = planner.plan(earlier, lambda _: None)
        header |= own.header if own else {}
        if earlier:
            resuming.check(earlier, header, note)
        if earlier_failures:
            earlier_failures.describe(note)
        if workload.with_tolerances and settings.compare not in ("close", "cosine"):
            note(
                f"the tolerance columns of {counted(workload.with_tolerances, 'case')} go unused "
                f"under --compare {settings.compare}; --compare close reads them"
            )
        file = stack.enter_context(ResultsFile(execution.results, header, after=earlier))
        report = stack.enter_context(reporting(execution.reports, header, earlier))
        rerun = functools.partial(
            rerun_command, settings=settings, paths=header["paths"], problem=header.get(PROBLEM)
        )
        tally = CoverageTally(header)
        terminal = Terminal(len(workload.due), rerun, lambda: as_text(tally.coverage()))
        stack.enter_context(terminal)
        done = earlier.results if earlier else ()
        terminal.say(_headline(header, len(done)) + expectations.headline())
        arrivals, ledger = ArrivalCheck(workload.due), Ledger(header)
        kept = []  # for the table of timings
        for result in map(arrivals.check, done):
            if settings.time:
                kept.append(result)
            ledger.add(result)
            tally.add(result)
            terminal.add(result)
        for result in arrivals.checked(results_of(workload, planner), workload.batches):
            ledger.add(result)
            tally.add(result)
            file.write(result, None if ledger.missing else tally.coverage())
            report(result)
            if own:
                own.watch(result)
            if settings.time:
                kept.append(result)
            terminal.add(result)
        for line in speed.lines(header, kept):
            terminal.say(line)
    dumps.write((case for batch in workload.batches for case in batch.cases()), rerun, note)
    return ledger.conclude(note)


def results_of(workload: Workload, planner: Planner) -> Iterator[Result]:
    """Run the cases, and give each result as the run's settings and expectations make it."""
    settings, expectations = planner.settings, planner.expectations
    fresh: Iterator[Result]
    fresh = map(expectations.judge, planner.workers.run(workload.batches, last=True))
    fresh = map(planner.dumps.take, (result.at_level(settings.level) for result in fresh))
    fresh = with_timings(fresh, workload, planner)
    for result in itertools.chain(workload.settled, map(workload.dimensions.attach, fresh)):
        if settings.require_supported:
            result = requiring_support(result, expectations.profile)
        if earlier_failures := planner.execution.earlier_failures:
            result = earlier_failures.judge(result, workload.digest)
        yield result


def _workers(
    selection: Selection, settings: Settings, execution: ExecutionOptions, memory: int
) -> Workers:
    if execution.scheduler and settings.time:
        raise UsageError("a cluster's machines differ, so --time cannot go with --scheduler")
    if execution.scheduler:
        from opconform._runner.cluster import Cluster

        return Cluster(settings, execution.scheduler, execution.devices)
    return WorkerPool(settings, execution.jobs, memory, execution.devices, asked=selection.probed)


def _baseline(settings: Settings, memory: int) -> contextlib.AbstractContextManager[Workers | None]:
    """A process of its own, so that a crash is blamed on the right side."""
    if settings.baseline is None:
        return contextlib.nullcontext()
    return contextlib.closing(WorkerPool(replace(settings, backend=settings.baseline), 1, memory))


def _headline(header: dict[str, Any], done: int) -> str:
    runtime = f" ({header['runtime']})" if header["runtime"] else ""
    shard = f", shard {header['shard']}" if header["shard"] != "1/1" else ""
    resumed = f", {done} done already" if done else ""
    cases = counted(header["cases"], "case")
    return f"{cases} on {header['backend']}{runtime}, seed {header['seed']}{shard}{resumed}"
