"""One run, from selecting the cases to the exit code."""

import contextlib
import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opconform._dumps.keeper import Keeper
from opconform._errors import UsageError
from opconform._expectations.file import Expectations
from opconform._report.rerun import environment, rerun_command
from opconform._report.results_file import ResultsFile, Stored, differences, read_results
from opconform._report.targets import Targets, reporting
from opconform._report.terminal import Terminal, counted
from opconform._result import BAD, EXECUTED, Status
from opconform._runner.capacity import usable_cpus, usable_memory
from opconform._runner.pool import Pool
from opconform._runner.suite import Share, gather
from opconform._selection import Selection
from opconform._settings import Settings

if TYPE_CHECKING:
    from opconform._runner.cluster import Cluster


@dataclass(frozen=True)
class Logistics:
    """How a run is carried out. None of it changes the verdict on a case that runs."""

    jobs: int | None = None
    devices: tuple[int, ...] = ()
    scheduler: str | None = None
    max_elements: int | None = None
    max_memory: int | None = None
    shard: tuple[int, int] = (1, 1)
    only: Collection[str] | None = None
    results: Path | None = None
    resume: bool = False
    reports: Targets | None = None
    dump_on_fail: Path | None = None


def run(
    selection: Selection, settings: Settings, how: Logistics, note: Callable[[str], None]
) -> int:
    expectations = Expectations(settings, note)
    keeper = Keeper(how.dump_on_fail, settings)
    earlier = _earlier(how)
    share = Share(how.shard, how.only, {r.id for r in earlier.results} if earlier else ())
    # On a cluster, each machine decides what fits in its own memory.
    memory = how.max_memory or (sys.maxsize if how.scheduler else usable_memory())
    paths = [str(path) for path in selection.paths]
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(contextlib.closing(_workers(settings, how, memory)))
        items = map(keeper.marked, expectations.items(selection, note))
        suite = gather(items, share, settings.compare, memory, how.max_elements)
        header: dict[str, Any] = {
            "command": "run",
            "paths": paths,
            "filters": selection.filters,
            **dataclasses.asdict(settings),
            **expectations.header,
            "runtime": workers.description,
            "environment": environment(),
            "suite": suite.digest,
            "suite_cases": suite.selected,
            "shard": "{}/{}".format(*how.shard),
            "cases": suite.due,
        }
        if earlier and (changed := differences(earlier.header, header, ("shard", "cases"))):
            raise UsageError(f"cannot resume {how.results}: it is from {changed}")
        if suite.with_tolerances and settings.compare not in ("close", "cosine"):
            note(
                f"the tolerance columns of {counted(suite.with_tolerances, 'case')} go unused "
                f"under --compare {settings.compare}; --compare close reads them"
            )
        file = stack.enter_context(ResultsFile(how.results, header, after=earlier))
        report = stack.enter_context(reporting(how.reports, header, earlier))
        rerun = functools.partial(rerun_command, settings=settings, paths=paths)
        terminal = stack.enter_context(Terminal(suite.due, rerun))
        terminal.say(_headline(header, len(share.done)) + expectations.headline())
        for result in earlier.results if earlier else ():
            terminal.add(result)
        fresh = map(keeper.take, map(expectations.judge, workers.run(suite.batches)))
        for result in itertools.chain(suite.settled, fresh):
            file.write(result)
            report(result)
            terminal.add(result)
    keeper.write((case for batch in suite.batches for case in batch.cases()), rerun, note)
    return exit_code(terminal.counts, note)


def exit_code(statuses: Collection[Status], note: Callable[[str], None]) -> int:
    if EXECUTED.isdisjoint(statuses):
        note("no case was executed, so the run fails")
        return 1
    return int(not BAD.isdisjoint(statuses))


def _workers(settings: Settings, how: Logistics, memory: int) -> "Pool | Cluster":
    if how.scheduler and how.devices:
        raise UsageError("--devices chooses among this machine's, so --scheduler cannot go with it")
    if how.scheduler:
        from opconform._runner.cluster import Cluster

        return Cluster(settings, how.scheduler)
    return Pool(settings, how.jobs or len(how.devices) or usable_cpus(), memory, how.devices)


def _earlier(how: Logistics) -> Stored | None:
    """What there is to resume. A run that died before its first line was whole left nothing."""
    if not how.resume:
        return None
    if how.results is None:
        raise UsageError("--resume needs the --results file to go on with")
    if not how.results.is_file():
        return None
    with how.results.open("rb") as file:
        return read_results(how.results) if file.readline().endswith(b"\n") else None


def _headline(header: dict[str, Any], done: int) -> str:
    runtime = header["runtime"] and f" ({header['runtime']})"
    shard = f", shard {header['shard']}" * (header["shard"] != "1/1")
    resumed = f", {done} done already" * bool(done)
    cases = counted(header["cases"], "case")
    return f"{cases} on {header['backend']}{runtime}, seed {header['seed']}{shard}{resumed}"
