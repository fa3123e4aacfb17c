"""Runs drawn cases in the pool of workers, under the backend's expectations."""

import math
import time
from collections.abc import Iterable, Iterator

from opconform._expectations.file import Expectations
from opconform._model.case import Case
from opconform._model.result import Result, Status
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.capacity import footprint, usable_memory
from opconform._runner.workers.pool import WorkerPool

_BATCH = 8


class CaseRunner:
    def __init__(
        self,
        settings: Settings,
        jobs: int | None,
        expectations: Expectations,
        devices: tuple[int, ...] = (),
    ) -> None:
        self.pool = WorkerPool(settings, jobs, usable_memory(), devices)
        self._expectations = expectations

    def close(self) -> None:
        self.pool.close()

    def one(self, case: Case) -> Result:
        (result,) = self.many([case])
        return result

    def many(self, cases: Iterable[Case], deadline: float = math.inf) -> Iterator[Result]:
        """Results as they come. No batch starts after the deadline, or after a costly hang."""
        admitted = list(map(self._expectations.admit, cases))
        yield from (item for item in admitted if isinstance(item, Result))
        due = [item for item in admitted if isinstance(item, Case)]
        parts = (due[start : start + _BATCH] for start in range(0, len(due), _BATCH))
        batches = (Batch.of(part, max(map(footprint, part))) for part in parts)
        seen: set[Status] = set()
        for result in self.pool.run(
            batches, lambda: Status.TIMEOUT in seen or time.monotonic() > deadline
        ):
            seen.add(result.status)
            yield self._expectations.judge_drawn(result)
