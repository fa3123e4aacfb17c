"""One run, from selecting the cases to the exit code."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opconform._expectations.file import Expectations
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._report.dumps.keeper import Keeper
from opconform._report.ledger import Ledger
from opconform._report.rerun import rerun_command
from opconform._report.results_file import ResultsFile
from opconform._report.targets import reporting
from opconform._report.terminal import Terminal, counted
from opconform._runner import resuming
from opconform._runner.capacity import usable_cpus, usable_memory
from opconform._runner.plan import Logistics, Planner
from opconform._runner.pool import Pool
from opconform._runner.roll import Roll
from opconform._suite.selection import Selection
from opconform._suite.support import requiring_support

if TYPE_CHECKING:
    from opconform._runner.cluster import Cluster


def run(
    selection: Selection, settings: Settings, how: Logistics, note: Callable[[str], None]
) -> int:
    for path in filter(Path.is_file, (how.reports or {}).values()):
        os.truncate(path, 0)  # if this run cannot start, an old report must not pass for its own
    expectations = Expectations(settings, note)
    keeper = Keeper(how.dump_on_fail, settings)
    earlier = resuming.earlier(how.results) if how.resume else None
    backlog = how.backlog
    # On a cluster, each machine decides what fits in its own memory.
    memory = how.max_memory or (sys.maxsize if how.scheduler else usable_memory())
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(contextlib.closing(_workers(settings, how, memory)))
        planner = Planner(selection, settings, how, expectations, keeper, workers, memory)
        suite, header = planner.plan(earlier, note)
        if earlier and resuming.predates_the_probes(earlier, header):
            earlier = resuming.carry_over(earlier, header, note)
            suite, header = planner.plan(earlier, lambda _: None)
        if earlier:
            resuming.check(earlier, header, note)
        if backlog:
            backlog.describe(note)
        if suite.with_tolerances and settings.compare not in ("close", "cosine"):
            note(
                f"the tolerance columns of {counted(suite.with_tolerances, 'case')} go unused "
                f"under --compare {settings.compare}; --compare close reads them"
            )
        file = stack.enter_context(ResultsFile(how.results, header, after=earlier))
        report = stack.enter_context(reporting(how.reports, header, earlier))
        rerun = functools.partial(rerun_command, settings=settings, paths=header["paths"])
        terminal = stack.enter_context(Terminal(len(suite.due), rerun))
        done = earlier.results if earlier else ()
        terminal.say(_headline(header, len(done)) + expectations.headline())
        roll, ledger = Roll(suite.due), Ledger(header)
        for result in map(roll.check, done):
            ledger.add(result)
            terminal.add(result)
        fresh = map(keeper.take, map(expectations.judge, workers.run(suite.batches, last=True)))
        results: Iterator[Result] = itertools.chain(suite.settled, fresh)
        if settings.require_supported:
            results = (requiring_support(result, expectations.profile) for result in results)
        if backlog:
            results = (backlog.judge(result, suite.digest) for result in results)
        for result in roll.checked(results, suite.batches):
            file.write(result)
            report(result)
            ledger.add(result)
            terminal.add(result)
    keeper.write((case for batch in suite.batches for case in batch.cases()), rerun, note)
    return ledger.conclude(note)


def _workers(settings: Settings, how: Logistics, memory: int) -> "Pool | Cluster":
    if how.scheduler and how.devices:
        raise UsageError("--devices chooses among this machine's, so --scheduler cannot go with it")
    if how.scheduler:
        from opconform._runner.cluster import Cluster

        return Cluster(settings, how.scheduler)
    return Pool(settings, how.jobs or len(how.devices) or usable_cpus(), memory, how.devices)


def _headline(header: dict[str, Any], done: int) -> str:
    runtime = header["runtime"] and f" ({header['runtime']})"
    shard = f", shard {header['shard']}" if header["shard"] != "1/1" else ""
    resumed = f", {done} done already" if done else ""
    cases = counted(header["cases"], "case")
    return f"{cases} on {header['backend']}{runtime}, seed {header['seed']}{shard}{resumed}"
