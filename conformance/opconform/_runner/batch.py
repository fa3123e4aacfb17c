"""Cases packed for a worker. Packed cases take a tenth of the memory, and travel in one message."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from opconform._case import Case
from opconform._runner.capacity import footprint

_MOST_CASES = 48
_MOST_BYTES = 32 << 20  # about a tenth of a second of work


@dataclass(frozen=True)
class Batch:
    """`footprint` is that of the largest case, since they run one after another."""

    packed: bytes
    size: int
    footprint: int

    @classmethod
    def of(cls, cases: Sequence[Case], footprint: int) -> Self:
        packed = pickle.dumps(list(cases), pickle.HIGHEST_PROTOCOL)
        return cls(packed, len(cases), footprint)

    def cases(self) -> list[Case]:
        cases: list[Case] = pickle.loads(self.packed)
        return cases


def batched(cases: Iterable[Case], compare: str) -> Iterator[Batch]:
    """Batches start at one case and grow, so a short run spreads well and reports at once."""
    pending: list[Case] = []
    sizes: list[int] = []
    for seen, case in enumerate(cases):
        pending.append(case)
        sizes.append(footprint(case, compare))
        if len(pending) >= min(1 + seen // 32, _MOST_CASES) or sum(sizes) >= _MOST_BYTES:
            yield Batch.of(pending, max(sizes))
            pending, sizes = [], []
    if pending:
        yield Batch.of(pending, max(sizes))
