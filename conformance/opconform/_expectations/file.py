"""An expectations file as a run uses it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from opconform._case import Case
from opconform._expectations.document import Document
from opconform._expectations.known import Known, judged
from opconform._expectations.profile import Profile
from opconform._expectations.reader import Reader
from opconform._expectations.stale import Census
from opconform._plugins.catalogue import catalogue
from opconform._result import FAULTS, Result
from opconform._selection import Selection
from opconform._settings import Settings


class Expectations:
    """Without `--expect`, it changes nothing. Raises `UsageError` for a bad file.

    Attributes:
        header: For the first line of the results file.
    """

    def __init__(self, settings: Settings, note: Callable[[str], None]) -> None:
        self.header: dict[str, Any] = {}
        self.profile: Profile | None = None
        self._entries: list[Known] = []
        self._by_op: dict[str, list[Known]] = defaultdict(list)
        self._suite: list[Path] = []
        if settings.expect is None:
            return
        document = Document(Path(settings.expect))
        self._operators = catalogue(settings.plugin).operators
        reader = Reader(document.root, self._operators, plugins=bool(settings.plugin))
        self.profile = profile = reader.profile(settings.soc)
        self._entries, self._suite = list(reader.known()), reader.suite()
        for entry in self._entries:
            for op in entry.scope.ops:
                self._by_op[op].append(entry)
        self.header["expectations"] = {
            "digest": document.digest,
            "traits": profile.traits(),
            "known": len(self._entries),
            "profile": document.root["profile"].value or {},
        }
        if settings.soc is None and any(lack.chips for lack in reader.lacks()):
            note(
                f"{settings.expect} lists what some chips lack, which applies only with --soc CHIP"
            )
        if settings.compare != "bound" and (profile.flushes or profile.approximations):
            note(f"--compare {settings.compare} ignores flushed subnormals and approximations")

    def items(self, selection: Selection, note: Callable[[str], None]) -> Iterator[Case | Result]:
        """The selection under the profile, and then a result for each entry that matches nothing.

        Being results, those are sharded, resumed, merged and reported like any other.
        """
        census = Census(self._entries)
        for item in selection.items(note):
            census.count(item)
            yield self.admit(item) if isinstance(item, Case) else item
        if not selection.ids:
            yield from census.stale(selection, self._suite)

    def admit(self, case: Case) -> Case | Result:
        return self.profile.admit(case, self._operators.get(case.op)) if self.profile else case

    def judge(self, result: Result) -> Result:
        named = [e for e in self._by_op[result.op] if e.names(result.id, result.op, result.dtype)]
        return judged(result, named) if named else result

    def judge_drawn(self, result: Result) -> Result:
        """For a fuzzed case, which no pattern foresees and no entry obliges to fail.

        An entry that says just what the failure is applies to any case.
        """
        fitting = [
            entry
            for entry in self._by_op[result.op]
            if entry.names(result.id, result.op, result.dtype)
            or (entry.specific and entry.scope.covers(result.op, result.dtype))
        ]
        return judged(result, fitting) if result.status in FAULTS else result

    def headline(self) -> str:
        """A line to follow a run's first, or nothing."""
        if self.profile is None:
            return ""
        sometimes = sum(entry.sometimes for entry in self._entries)
        known = f"known failures: {len(self._entries)}"
        if sometimes:
            known += f", of which {sometimes} may also pass"
        return f"\nprofile: {'; '.join(self.profile.traits()) or 'the contract'}\n{known}"
