"""One run, from selecting the cases to the exit code."""

import contextlib
import dataclasses
import functools
import itertools
import os
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opconform._contents import code_digests, data_digest
from opconform._dumps.keeper import Keeper
from opconform._errors import UsageError
from opconform._expectations.file import Expectations
from opconform._report.ledger import Asked, Ledger, checksum, id_key
from opconform._report.rerun import environment, rerun_command
from opconform._report.results_file import ResultsFile, Stored
from opconform._report.targets import Targets, reporting
from opconform._report.terminal import Terminal, counted
from opconform._result import BAD, EXECUTED, Result, Status
from opconform._runner import resuming
from opconform._runner.backlog import Backlog
from opconform._runner.capacity import usable_cpus, usable_memory
from opconform._runner.pool import Pool
from opconform._runner.roll import Roll
from opconform._runner.suite import Share, Suite, gather
from opconform._selection import Selection
from opconform._settings import Settings
from opconform._support import StandIns, requiring_support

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
    backlog: Backlog | None = None
    results: Path | None = None
    resume: bool = False
    reports: Targets | None = None
    dump_on_fail: Path | None = None


def run(
    selection: Selection, settings: Settings, how: Logistics, note: Callable[[str], None]
) -> int:
    for path in filter(Path.is_file, (how.reports or {}).values()):
        os.truncate(path, 0)  # if this run cannot start, an old report must not pass for its own
    expectations = Expectations(settings, note)
    keeper = Keeper(how.dump_on_fail, settings)
    earlier = resuming.earlier(how.results) if how.resume else None
    backlog = how.backlog
    done = {result.id for result in earlier.results} if earlier else ()
    share = Share(how.shard, backlog.includes if backlog else None, done)
    # On a cluster, each machine decides what fits in its own memory.
    memory = how.max_memory or (sys.maxsize if how.scheduler else usable_memory())
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(contextlib.closing(_workers(settings, how, memory)))
        stand_ins = StandIns(lambda: workers.lacking, expectations.profile, _lacked(earlier, how))
        items = expectations.items(dataclasses.replace(selection, stand_in=stand_ins), note)
        items = map(keeper.marked, backlog.with_gone(items) if backlog else items)
        suite = gather(items, share, settings.compare, memory, how.max_elements)
        header: dict[str, Any] = {
            "command": "run",
            "paths": [str(path) for path in selection.paths],
            "filters": selection.filters,
            **dataclasses.asdict(settings),
            **expectations.header,
            "runtime": workers.description,
            "environment": environment(),
            "lacking": stand_ins.given,
            **_accounts(selection, suite, how),
        }
        if how.results:  # reading large files is of no use to a run that nothing can follow
            header |= {"contents": code_digests(settings), "data": data_digest(suite.data_files)}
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
        terminal.say(_headline(header, len(done)) + expectations.headline())
        roll, ledger = Roll(suite.due), Ledger(header)
        for result in map(roll.check, earlier.results if earlier else ()):
            ledger.add(result)
            terminal.add(result)
        fresh = map(keeper.take, map(expectations.judge, workers.run(suite.batches)))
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


def exit_code(statuses: Collection[Status], note: Callable[[str], None]) -> int:
    """For a search, in which no case is due. A run of a suite asks its `Ledger`."""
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


def _lacked(earlier: Stored | None, how: Logistics) -> Collection[str] | None:
    """A run that goes on from another makes the probes that the other made."""
    before = earlier or how.backlog
    return before.header.get("lacking", ()) if before else None


def _accounts(selection: Selection, suite: Suite, how: Logistics) -> dict[str, Any]:
    """The part of the header that says which results are due; see `Ledger`."""
    empty_shard = how.shard != (1, 1) and suite.selected and not suite.due
    owed_a_call = how.backlog is None or how.backlog.must_execute(len(suite.due))
    due = set(suite.due) if selection.ids else ()
    asked = Asked(
        ops=sorted(set(selection.ops) - suite.shared_ops),
        ids=sorted({name for name in selection.ids if id_key(name) in due}),
        anything=owed_a_call and not empty_shard,
    )
    return {
        "suite": suite.digest,
        "suite_cases": suite.selected,
        "suite_ids": checksum(suite.selected_keys),
        "shard": "{}/{}".format(*how.shard),
        "rerun_of": str(how.backlog.path) if how.backlog else None,
        "cases": len(suite.due),
        "ids": checksum(sum(suite.due)),
        "asked": dataclasses.asdict(asked),
    }


def _headline(header: dict[str, Any], done: int) -> str:
    runtime = header["runtime"] and f" ({header['runtime']})"
    shard = f", shard {header['shard']}" if header["shard"] != "1/1" else ""
    resumed = f", {done} done already" if done else ""
    cases = counted(header["cases"], "case")
    return f"{cases} on {header['backend']}{runtime}, seed {header['seed']}{shard}{resumed}"
