"""An expectations file as a run uses it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from opconform._expectations.document import Document
from opconform._expectations.known import KnownFailure, excused, optional_dtypes, unexpected_pass
from opconform._expectations.reader import Reader
from opconform._expectations.shipped import located
from opconform._expectations.stale import StaleEntryFinder
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.profile.declared import DECLARED, Profile
from opconform._model.profile.failures import FailureDescription
from opconform._model.result import Result, Status, result_of
from opconform._model.settings import Settings
from opconform._suite.catalogue import catalogue
from opconform._suite.selection import Selection

_MOST_TRAITS = 8


class Expectations:
    """Applies the `--expect` file to cases and results. Raises `UsageError` for a bad file.

    If there is no such file, cases and results pass through unchanged.

    Attributes:
        header: For the first line of the results file.
    """

    def __init__(self, settings: Settings, note: Callable[[str], None]) -> None:
        self.header: dict[str, Any] = {}
        self.profile: Profile | None = None
        self._entries: list[KnownFailure] = []
        self._by_op: dict[str, list[KnownFailure]] = defaultdict(list)
        self._suite: list[Path] = []
        if settings.expect is None:
            return
        document = Document(located(settings.expect))
        self._operators = catalogue(settings.plugin, settings.golden_role).operators
        reader = Reader(document.root, self._operators, plugins=bool(settings.plugin))
        self.profile = profile = reader.profile(settings.soc)
        self._entries, self._suite = list(reader.known()), reader.suite()
        for entry in self._entries:
            for op in entry.scope.ops:
                self._by_op[op].append(entry)
        self.header["expectations"] = {
            "digest": reader.digest,
            "traits": profile.traits(),
            "known": len(self._entries),
            "profile": reader.as_written(),
        }
        for warning in reader.warnings:
            note(warning)
        if settings.soc is None and any(lack.chips for lack in reader.lacks()):
            note(
                f"{settings.expect} lists what some chips lack, which applies only with --soc CHIP"
            )
        if settings.compare != "bound" and (profile.flushes or profile.approximations):
            note(f"--compare {settings.compare} ignores flushed subnormals and approximations")
        if settings.compare != "bound" and profile.saturates:
            note(f"--compare {settings.compare} ignores saturates")
        if settings.compare != "bound" and profile.own_dtype:
            note(f"--compare {settings.compare} ignores arithmetic_in_own_dtype")

    def items(self, selection: Selection, note: Callable[[str], None]) -> Iterator[Case | Result]:
        """The selection under the profile, and then a result for each entry that matches nothing.

        Being results, those are sharded, resumed, merged and reported like any other.
        """
        finder, named = StaleEntryFinder(self._entries), set(selection.ids)
        for item in selection.items(note):
            finder.count(item)
            if isinstance(item, Case):
                optional = not (selection.diagnose_all or item.id in named)
                yield self.admit(item.with_options(diagnosis_optional=optional))
            else:
                yield item
        if not selection.ids:
            yield from finder.stale(selection, self._suite)

    def admit(self, case: Case) -> Case | Result:
        """The case with its part of the profile, or `unsupported` if the profile rules it out.

        Known failures travel with the case, since only its worker sees the wrong elements.
        """
        if self.profile is None:
            return case
        known = self._descriptions(case)
        profile = self.profile.for_case(case.id, case.call, self._operators.get(case.op), known)
        for lack in profile.lacks:
            if not (lack.messages or lack.tried):
                lacked = "no kernel for this operator" if lack.whole else lack
                finding = Finding("unsupported", f"the profile has {lacked}", dict(DECLARED))
                return result_of(case, Status.UNSUPPORTED, finding)
        if profile.approximates(case.call):  # an approximation may lean to one side
            case = case.with_conditions(unbiased=False)
        return case.with_options(profile=profile)

    def judge(self, result: Result) -> Result:
        """Apply known failures to what no worker did: a crash, a timeout or an unexpected pass."""
        if result.status is not Status.PASS:
            return self.judge_drawn(result)
        entries = [e for e in self._by_op[result.op] if e.names(result)]
        if not entries:
            return result
        # An entry that is silent on an optional dtype may be older than that dtype.
        optional = optional_dtypes(result.id, self._operators.get(result.op))
        due = (e for e in entries if result.id in e.examples or all(map(e.mentions, optional)))
        return unexpected_pass(result, due)

    def judge_drawn(self, result: Result) -> Result:
        """Like `judge`, for a fuzzed case. No entry obliges one to fail, so a pass stays a pass."""
        return excused(result, self._descriptions(result))

    def _descriptions(self, item: Case | Result) -> tuple[FailureDescription, ...]:
        return tuple(e.description for e in self._by_op[item.op] if e.may_excuse(item))

    def headline(self) -> str:
        """A line to follow a run's first, or nothing."""
        if self.profile is None:
            return ""
        sometimes = sum(entry.sometimes and not entry.examples for entry in self._entries)
        known = f"known failures: {len(self._entries)}"
        if sometimes:
            known += f", of which {sometimes} may also pass"
        traits = self.profile.traits()
        if self.profile.note and len(traits) > _MOST_TRAITS:  # the note sums it up
            traits = [self.profile.note, f"{len(traits) - 1} traits, which the results file lists"]
        return f"\nprofile: {'; '.join(traits) or 'the contract'}\n{known}"
