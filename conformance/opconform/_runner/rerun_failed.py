"""`--rerun-failed`: what made an earlier run fail keeps failing until a new result clears it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from opconform._expectations.stale import STALE
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.probe_ids import PREFIX
from opconform._model.result import GONE, Result, Status
from opconform._model.wildcards import Wildcards, is_pattern
from opconform._report.joining import one_each, supersedes
from opconform._report.ledger import Ledger, in_shard
from opconform._report.results_file import Stored, shard_of
from opconform._report.text import gist
from opconform._report.words import counted
from opconform._suite.selection import Selection
from opconform._suite.support import requiring_support, stand_in_id

_NOT_RERUN = "not-rerun"
_IDENTIFYING_FIELDS = ("op", "dtype", "elements")
_POSITIONAL = "auto_testcase_name_"
_START_AFRESH = "nothing shows that it is fixed, so run without --rerun-failed"


class EarlierFailures:
    """Chooses the cases to run again, and decides whether their new results clear them.

    Those are the red cases, any that have no result, and what was asked for but never executed.
    `narrowed` holds the filters that were typed beside `--rerun-failed`.
    """

    def __init__(self, earlier: Stored, narrowed: Selection, *, require_supported: bool) -> None:
        self.path, self.header = earlier.path, earlier.header
        results = one_each(earlier.header, earlier.results)
        if require_supported:
            results = {name: requiring_support(result) for name, result in results.items()}
        ledger = Ledger(earlier.header, results.values())
        reds = [result for result in results.values() if result.red]
        self._reds = {result.id: result for result in _within(reds, narrowed)}
        self._left_out = len(reds) - len(self._reds)
        self._unexecuted, self._executed = ledger.unexecuted, ledger.executed
        # The ids that need no new result, or None if every case has one.
        self._answered: set[str] | None = None
        if ledger.missing:
            self._answered = set(results)
        elif not ledger.balanced or (self._unexecuted.anything and not self._reds):
            self._answered = set()
        self._same_filters = not any(narrowed.filters.values())
        self._was_red, self._shard = ledger.red, shard_of(earlier.header)

    def must_execute(self, due: int) -> bool:
        """Whether this run, with so many cases `due`, fails if it never calls the backend.

        It need not call it if the earlier run did: a stale entry, say, is cleared without a call.
        """
        return not (self._executed and (self._reds or due))

    def leave_out(self, case_id: str) -> None:
        """The case still exists, but a filter that only its selection can apply drops it."""
        if self._reds.pop(case_id, None):
            self._left_out += 1

    def includes(self, item: Case | Result) -> bool:
        if (
            item.id in self._reds
            or item.id in self._unexecuted.ids
            or item.op in self._unexecuted.ops
        ):
            return True
        if item.id.startswith(PREFIX) and stand_in_id(item.op) in self._reds:
            return True
        if isinstance(item, Result) and item.red:  # such as a stale entry that has moved
            return True
        unanswered = self._answered is not None and item.id not in self._answered
        return unanswered and in_shard(item.id, self._shard)

    def with_gone(self, items: Iterable[Case | Result]) -> Iterator[Case | Result]:
        """`items`, and then a red result for each red case that is not among them."""
        # An entry that is still stale is among the items, under whatever line it has now.
        gone = {
            name: result
            for name, result in self._reds.items()
            if all(finding.kind != STALE for finding in result.findings)
        }
        for item in items:
            gone.pop(item.id, None)
            if item.id.startswith(PREFIX):
                gone.pop(stand_in_id(item.op), None)
            yield item
        for name, result in gone.items():
            if name in self._reds:  # or it was left out meanwhile
                yield self._gone(result, "no selected case has its id any more")

    def judge(self, result: Result, suite: str) -> Result:
        """The result, or a red one if it does not clear its case. `suite` is this run's digest."""
        earlier = self._reds.get(result.id)
        if earlier is None:
            return result
        if not supersedes(result, earlier):
            message = f"this is the result in {self.path}; now the case is {result.status}"
            kept = (finding for finding in earlier.findings if finding.kind != _NOT_RERUN)
            finding = Finding(_NOT_RERUN, f"{message}: {gist(result)}")
            return replace(earlier, findings=(*kept, finding))
        if result.red or not earlier.file or earlier.elements is None:
            return result
        if any(getattr(result, name) != getattr(earlier, name) for name in _IDENTIFYING_FIELDS):
            return self._gone(earlier, "its id names another case now")
        edited = self._same_filters and suite != self.header.get("suite")
        if result.id.startswith(_POSITIONAL) and (edited or _is_gone(earlier)):
            return self._gone(earlier, "its id only counts rows, and the case files have changed")
        return result

    def describe(self, note: Callable[[str], None]) -> None:
        if not self._was_red:
            note(f"{self.path} is green, so there is nothing to rerun")
        if self._answered is not None:
            note(f"{self.path} lacks results, so the cases without one run too")
        if self._left_out:
            note(f"the filters leave out {counted(self._left_out, 'red case')} of {self.path}")
        if self._shard != (1, 1):
            note("{} is only shard {}/{} of its run".format(self.path, *self._shard))

    def _gone(self, earlier: Result, why: str) -> Result:
        finding = Finding(GONE, f"it was red in {self.path}, and {why}; {_START_AFRESH}")
        return replace(earlier, status=Status.ERROR, findings=(finding,))


def _is_gone(result: Result) -> bool:
    return any(finding.kind == GONE for finding in result.findings)


def _within(results: Sequence[Result], filters: Selection) -> Iterator[Result]:
    ids = set(filters.ids)
    patterns = Wildcards(filter(is_pattern, ids - {result.id for result in results}))
    for result in results:
        if filters.probes == ("none" if result.id.startswith(PREFIX) else "only"):
            continue
        if ids and result.id not in ids and not patterns.matching(result.id):
            continue
        # A row too broken to name its operator may be one of those asked for.
        if not filters.ops or not result.op or result.op in filters.ops:
            yield result
