"""What a run has to do, and the header that lets a reader check that it did."""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opconform._expectations.file import Expectations
from opconform._model.settings import Settings
from opconform._report.dumps.keeper import Keeper
from opconform._report.ledger import Asked, checksum, id_key
from opconform._report.rerun import environment
from opconform._report.results_file import Stored
from opconform._report.targets import Targets
from opconform._runner.backlog import Backlog
from opconform._runner.pool import Pool
from opconform._runner.suite import Share, Suite, gather
from opconform._suite.digests import code_digests, data_digest
from opconform._suite.selection import Selection
from opconform._suite.support import StandIns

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


@dataclass(frozen=True)
class Planner:
    selection: Selection
    settings: Settings
    how: Logistics
    expectations: Expectations
    keeper: Keeper
    workers: "Pool | Cluster"
    memory: int

    def plan(
        self, earlier: Stored | None, note: Callable[[str], None]
    ) -> tuple[Suite, dict[str, Any]]:
        """What there is to do, and the first line of the results file."""
        selection, settings, how, backlog = (
            self.selection,
            self.settings,
            self.how,
            self.how.backlog,
        )
        done = {result.id for result in earlier.results} if earlier else ()
        share = Share(how.shard, backlog.includes if backlog else None, done)
        stand_ins = StandIns(
            lambda: self.workers.lacking, self.expectations.profile, _lacked(earlier, how)
        )
        items = self.expectations.items(dataclasses.replace(selection, stand_in=stand_ins), note)
        items = map(self.keeper.marked, backlog.with_gone(items) if backlog else items)
        suite = gather(items, share, settings.compare, self.memory, how.max_elements)
        header: dict[str, Any] = {
            "command": "run",
            "paths": [str(path) for path in selection.paths],
            "filters": selection.filters,
            **dataclasses.asdict(settings),
            **self.expectations.header,
            "runtime": self.workers.description,
            "environment": environment(),
            "lacking": stand_ins.given,
            **_accounts(selection, suite, how),
        }
        if how.results:  # reading large files is of no use to a run that nothing can follow
            header |= {"contents": code_digests(settings), "data": data_digest(suite.data_files)}
        return suite, header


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
