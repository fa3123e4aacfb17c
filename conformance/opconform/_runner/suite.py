"""Reads the selected cases once, and keeps what this run has to do in little memory."""

import hashlib
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opconform._model.case import Case, Tolerance
from opconform._model.result import Result
from opconform._report.ledger import id_key, in_shard
from opconform._runner.batch import Batch, batched
from opconform._runner.capacity import admit
from opconform._suite.digests import data_files, file_digest

_UNSET = (Tolerance(), Tolerance(atol=1e-8))  # many files spell out TTK's default


@dataclass(frozen=True)
class Share:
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
class Suite:
    """
    Attributes:
        digest: Of the ids and file contents of all the selected cases, whatever the share.
        selected: How many those are.
        selected_keys: The sum of their `id_key`s.
        due: The `id_key` of each that belongs to the share, those that are done included.
        shared_ops: The operators that have a case outside the share.
        data_files: Those that the share's rows name.
        settled: Results that need no worker, such as those of bad rows.
    """

    digest: str = ""
    selected: int = 0
    selected_keys: int = 0
    due: "array[int]" = field(default_factory=lambda: array("Q"))
    shared_ops: set[str] = field(default_factory=set)
    data_files: dict[Path, None] = field(default_factory=dict)
    with_tolerances: int = 0
    settled: list[Result] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)


def gather(
    items: Iterable[Case | Result],
    share: Share,
    compare: str,
    memory: int,
    max_elements: int | None,
) -> Suite:
    suite, digest = Suite(), hashlib.sha256()

    def runnable() -> Iterator[Case]:
        files: set[str | None] = {None}
        for item in items:
            if item.file not in files:
                files.add(item.file)
                digest.update(file_digest(Path(str(item.file))))
            digest.update(item.id.encode(errors="replace") + b"\0")
            suite.selected += 1
            suite.selected_keys += (key := id_key(item.id))
            if not share.includes(item):
                suite.shared_ops.add(item.op)
                continue
            suite.due.append(key)
            if isinstance(item, Case) and item.file:
                suite.data_files.update(dict.fromkeys(data_files(item)))
            if item.id in share.done:
                continue
            admitted = (
                admit(item, memory, compare, max_elements) if isinstance(item, Case) else item
            )
            if isinstance(admitted, Result):
                suite.settled.append(admitted)
            else:
                suite.with_tolerances += any(
                    t not in _UNSET for t in admitted.conditions.tolerances
                )
                yield admitted

    suite.batches = list(batched(runnable(), compare))
    suite.digest = digest.hexdigest()[:16]
    return suite
