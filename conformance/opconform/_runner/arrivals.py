"""Checks that each case that is due comes back exactly once, at nine bytes a case."""

import bisect
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace

from opconform._model.finding import Finding
from opconform._model.result import ACCOUNTING, Result, Status, result_of
from opconform._report.joining import repeated
from opconform._report.ledger import id_key
from opconform._runner.batch import Batch

_FOREIGN = Finding(ACCOUNTING, "a result came back for this id, which was not due")
_MISSING = Finding(ACCOUNTING, "the case was handed to a worker, and no result came back")


class ArrivalCheck:
    """Ticks results off against `keys`, the `id_key` of each case that the run must answer for."""

    def __init__(self, keys: Iterable[int]) -> None:
        self._keys = array("Q", sorted(keys))
        self._back = bytearray(len(self._keys))

    def check(self, result: Result) -> Result:
        """The result itself, or a red one if its id is not due or has come back before."""
        place = self._place(result.id)
        if place is None:
            return replace(result, status=Status.ERROR, findings=(_FOREIGN, *result.findings))
        if self._back[place]:
            return repeated(result)
        self._back[place] = True
        return result

    def checked(self, results: Iterable[Result], batches: Iterable[Batch]) -> Iterator[Result]:
        """Each of `results`, checked, and then an error for each case of `batches` without one."""
        yield from map(self.check, results)
        if all(self._back):
            return
        for case in (case for batch in batches for case in batch.cases()):
            if (place := self._place(case.id)) is not None and not self._back[place]:
                self._back[place] = True
                yield result_of(case, Status.ERROR, _MISSING)

    def _place(self, case_id: str) -> int | None:
        place = bisect.bisect_left(self._keys, key := id_key(case_id))
        return place if place < len(self._keys) and self._keys[place] == key else None
