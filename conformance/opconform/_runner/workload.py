"""Reads the selected cases once, and keeps what this run has to do in little memory."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opconform._model.case import Case, Tolerance
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.result import Result
from opconform._report.ledger import id_key, in_shard
from opconform._runner.batch import Batch, batched
from opconform._runner.capacity import footprint, too_large
from opconform._runner.dimensions import PendingDimensions
from opconform._runner.timed_cases import TimedCases
from opconform._suite.digests import data_files, file_digest
from opref import Operator

_UNSET = (Tolerance(), Tolerance(atol=1e-8))  # many files spell out TTK's default


@dataclass(frozen=True)
class CaseSubset:
    """Which of the selected cases this run takes on.

    Attributes:
        shard: I of N, from 1. A case's shard depends on its id alone.
        only: If given, says which to keep.
        done: Ids that have a result already.
    """

    shard: tuple[int, int] = (1, 1)
    only: Callable[[Case | Result], bool] | None = None
    done: Collection[str] = ()

    def includes(self, item: Case | Result) -> bool:
        return in_shard(item.id, self.shard) and (self.only is None or self.only(item))


@dataclass
class Workload:
    """The cases that a run has to do, and the figures about them that its header needs.

    Attributes:
        dimensions: Those of the cases in `batches`.
        to_time: None unless the run is timed.
        digest: Of the ids and file contents of all the selected cases, whatever the subset.
        selected: How many those are.
        selected_keys: The sum of their `id_key`s.
        due: The `id_key` of each that belongs to the subset, those that are done included.
        ops_outside: The operators that have a case outside the subset.
        groups: For each operator with a selected case, the groups that its probes are from.
        data_files: Those that the subset's rows name.
        with_tolerances: How many of the cases to run state tolerances of their own.
        settled: Results that need no worker, such as those of bad rows.
    """

    dimensions: PendingDimensions
    to_time: TimedCases | None = None
    digest: str = ""
    selected: int = 0
    selected_keys: int = 0
    due: "array[int]" = field(default_factory=lambda: array("Q"))
    ops_outside: set[str] = field(default_factory=set)
    groups: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    data_files: dict[Path, None] = field(default_factory=dict)
    with_tolerances: int = 0
    settled: list[Result] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)


def gather(
    items: Iterable[Case | Result],
    operators: Mapping[str, Operator],
    subset: CaseSubset,
    compare: str,
    memory: int,
    max_elements: int | None,
    to_time: TimedCases | None = None,
) -> Workload:
    workload, digest = Workload(PendingDimensions(operators), to_time), hashlib.sha256()

    def runnable() -> Iterator[tuple[Case, int]]:
        files: set[str | None] = {None}
        for item in items:
            if item.file not in files:
                files.add(item.file)
                digest.update(file_digest(Path(str(item.file))))
            digest.update(item.id.encode(errors="replace") + b"\0")
            workload.selected += 1
            workload.selected_keys += (key := id_key(item.id))
            groups = workload.groups[item.op]
            if item.file is None and item.id.startswith(PREFIX):
                groups.add(locate(item.id)[1])
            if to_time and isinstance(item, Case):
                to_time.consider(item)
            if not subset.includes(item):
                workload.ops_outside.add(item.op)
                continue
            workload.due.append(key)
            if isinstance(item, Case) and item.file:
                workload.data_files.update(dict.fromkeys(data_files(item)))
            if item.id in subset.done:
                continue
            if isinstance(item, Result):
                workload.settled.append(item)
                continue
            needed = footprint(item, compare)
            if skipped := too_large(item, needed, memory, max_elements):
                workload.settled.append(skipped)
                continue
            if any(tolerance not in _UNSET for tolerance in item.conditions.tolerances):
                workload.with_tolerances += 1
            workload.dimensions.measure(item)
            yield item, needed

    workload.batches = list(batched(runnable()))
    workload.digest = digest.hexdigest()[:16]
    return workload
