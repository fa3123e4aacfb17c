"""Reads the selected cases once, and keeps what this run has to do in little memory."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opconform._case import Case, Tolerance
from opconform._result import Result
from opconform._runner.batch import Batch, batched
from opconform._runner.capacity import admit

_UNSET = (Tolerance(), Tolerance(atol=1e-8))  # many files spell out TTK's default


@dataclass(frozen=True)
class Share:
    """Which of the selected cases this run takes on.

    Attributes:
        shard: I of N, from 1. A case's shard depends on its id alone.
        only: If given, the ids to keep.
        done: Ids that have a result already.
    """

    shard: tuple[int, int] = (1, 1)
    only: Collection[str] | None = None
    done: Collection[str] = ()

    def includes(self, case_id: str) -> bool:
        index, count = self.shard
        digest = hashlib.blake2b(case_id.encode(errors="replace"), digest_size=8).digest()
        in_shard = int.from_bytes(digest) % count == index - 1
        return in_shard and (self.only is None or case_id in self.only)


@dataclass
class Suite:
    """
    Attributes:
        digest: Of the ids and file contents of all the selected cases, whatever the share.
        selected: How many those are.
        due: How many belong to the share, those that are done included.
        settled: Results that need no worker, such as those of bad rows.
    """

    digest: str = ""
    selected: int = 0
    due: int = 0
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
                digest.update(_content_digest(Path(str(item.file))))
            digest.update(item.id.encode(errors="replace") + b"\0")
            suite.selected += 1
            if not share.includes(item.id):
                continue
            suite.due += 1
            if item.id in share.done:
                continue
            admitted = (
                admit(item, memory, compare, max_elements) if isinstance(item, Case) else item
            )
            if isinstance(admitted, Result):
                suite.settled.append(admitted)
            else:
                suite.with_tolerances += any(t not in _UNSET for t in admitted.tolerances)
                yield admitted

    suite.batches = list(batched(runnable(), compare))
    suite.digest = digest.hexdigest()[:16]
    return suite


def _content_digest(path: Path) -> bytes:
    try:
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # the reader has reported it
        pass
    return b""
