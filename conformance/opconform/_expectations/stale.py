"""Finds the known failures that match no case.

An entry is not stale just because this run leaves its cases out, as `--probes none` does with
probes. So before one is reported, the probes and the other case files are searched too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from opconform._casefiles import read_cases
from opconform._expectations.known import KnownFailure
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._probes import GROUPS, probes
from opconform._probes.signatures import labelled
from opconform._suite.bundled import bundled
from opconform._suite.selection import Selection

STALE = "stale-entry"


class StaleEntryFinder:
    """An entry is stale unless each of its operators, and each of its patterns, matches a case."""

    def __init__(self, entries: Sequence[KnownFailure]) -> None:
        self._entries: dict[str, list[KnownFailure]] = defaultdict(list)
        for entry in entries:
            for op in entry.scope.ops:
                self._entries[op].append(entry)
        self._ops = {entry: set(entry.scope.ops) for entry in entries}
        self._patterns = {
            entry: dict.fromkeys((*entry.cases.texts, *entry.examples)) for entry in entries
        }
        self._met: set[str] = set()

    def count(self, item: Case | Result) -> None:
        self._met.add(item.op)
        for entry in self._entries.get(item.op, ()):
            if self._unmatched(entry) and entry.names(item):
                self._ops[entry].discard(item.op)
                for text in (item.id, *entry.cases.matching(item.id)):
                    self._patterns[entry].pop(text, None)

    def stale(self, selection: Selection, suite: Sequence[Path]) -> Iterator[Result]:
        """A result for each stale entry about this run's operators. `count` every case first."""
        whole = not selection.paths and not selection.ops
        asked = [e for e in self._ops if whole or not self._met.isdisjoint(e.scope.ops)]
        asked = list(filter(self._unmatched, asked))
        for source in _elsewhere(selection, suite, asked):
            if not any(map(self._unmatched, asked)):
                return
            for item in source:
                self.count(item)
        yield from map(self._result, filter(self._unmatched, asked))

    def _unmatched(self, entry: KnownFailure) -> bool:
        return bool(self._ops[entry] or self._patterns[entry])

    def _result(self, entry: KnownFailure) -> Result:
        ops, patterns = sorted(self._ops[entry]), list(self._patterns[entry])
        subject = f"the pattern {patterns[0]!r}" if patterns else "the entry"
        message = (
            f"{subject} matches no case of {', '.join(ops or entry.scope.ops)}: correct or remove "
            "it, or name the files that hold its cases under `suite`"
        )
        op, finding = (ops or entry.scope.ops)[0], Finding(STALE, message)
        file, line = entry.description.file, entry.description.line
        return Result(f"known:{line}", op, Status.INVALID, file, line, (finding,))


def _elsewhere(
    selection: Selection, suite: Sequence[Path], entries: Sequence[KnownFailure]
) -> Iterator[Iterator[Case | Result]]:
    """Where else the entries' cases may be, the cheapest place first."""
    known = selection.catalogue
    ops = {op for entry in entries for op in entry.scope.ops}
    yield (
        case for op in ops & known.operators.keys() for case in probes(known.operators[op], GROUPS)
    )
    beside = [
        file for path in selection.paths if path.is_file() for file in path.parent.glob("*.csv")
    ]
    own = [file for file in bundled("csv_cases").rglob("*.csv") if file.stem in ops]
    thinned = selection.paths if selection.dtypes or selection.quick else ()
    for paths in (own, suite or sorted(set(beside)), thinned):
        roles = known.roles
        yield read_cases(
            paths, known.operators, note=lambda _: None, fallback=roles.fallback, rivals=roles
        )
    for op in map(known.operators.__getitem__, ops & known.operators.keys()):
        about = [entry for entry in entries if op.name in entry.scope.ops]
        labels = [x for x, s in labelled(op) if any(e.mentions(t) for e in about for t in s.inputs)]
        yield probes(op, GROUPS, labels) if labels else iter(())
