"""What a pytest session covered.

Under xdist, the process that prints has collected and run nothing. So all that it needs travels
in attributes of the reports, which unlike user properties stay out of JUnit XML.
"""

import base64
import pickle
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import pytest

from opconform._model.case import Case
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.result import FAULTS, Result, Status
from opconform._pytest.nodes import CaseItem
from opconform._pytest.runner import Key, Runner, key_of
from opconform._report import priorities
from opconform._report.coverage.scope import HEADER_KEY
from opconform._report.coverage.tally import CoverageTally
from opconform._report.coverage.wording import as_text
from opconform._report.groups import FailureSorter
from opconform._report.words import counted
from opconform._runner.plan import to_cover

_DUE = "opconform_due"
_RESULT = "opconform_result"


@dataclass(frozen=True)
class _Due:
    """The cases that pytest has kept to run. Each of xdist's workers finds the same.

    Attributes:
        groups, probed: As `to_cover` takes them.
        narrowed: What has made them fewer than their operators' whole suite.
    """

    cases: int
    groups: dict[str, set[str]]
    probed: set[str]
    narrowed: tuple[str, ...]


class CoverageSender:
    """Adds to the reports, in the process that runs the tests."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._due_sent = False

    def attach(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if not self._due_sent:
            self._due_sent = True
            setattr(report, _DUE, _packed(self._due(item.session)))
        if report.when == "call" and self._is_case(item) and (result := item.result):
            setattr(report, _RESULT, _packed(replace(result, errors=())))

    def _is_case(self, item: pytest.Item) -> TypeGuard[CaseItem]:
        """The test that stands for an unmatched filter is none."""
        return isinstance(item, CaseItem) and key_of(item.subject) in self._runner.found

    def _due(self, session: pytest.Session) -> _Due:
        subjects = [item.subject for item in session.items if self._is_case(item)]
        groups: dict[str, set[str]] = defaultdict(set)
        for subject in subjects:
            of_its_operator = groups[subject.op]
            if subject.file is None and subject.id.startswith(PREFIX):
                of_its_operator.add(locate(subject.id)[1])
        cases = len(set(map(key_of, subjects)))
        narrowed = list(self._narrowing_options(session.config, subjects))
        # Counting finds every way of deselecting, be it -k, a node id or another plug-in.
        if deselected := len(self._runner.found) - cases:
            narrowed.append(f"{counted(deselected, 'case')} deselected")
        return _Due(cases, dict(groups), self._runner.probed, tuple(narrowed))

    def _narrowing_options(
        self, config: pytest.Config, subjects: Sequence[Case | Result]
    ) -> Iterator[str]:
        """Those that keep cases from being collected at all."""
        runner = self._runner
        if runner.quick:
            yield "--opconform-quick"
        for name, values in {"dtype": runner.sieve.dtypes, "case": runner.sieve.names}.items():
            if values:
                yield " ".join(f"--opconform-{name} {shlex.quote(value)}" for value in values)
        if getattr(config.option, "lf", False) and config.cache.get("cache/lastfailed", None):
            yield "--last-failed"
        elif not runner.files:
            yield "probes without case files"
        without_probes = runner.operators.keys() - runner.asked_for_probes
        if any(subject.op in without_probes for subject in subjects if subject.file):
            yield "case files without --opconform-probes"


class SessionCoverage:
    """Adds up the reports, in the process that prints."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._due: _Due | None = None
        self._header: dict[str, Any] = {
            "backend": runner.shown.backend,
            "compare": runner.shown.compare,
        }
        self._tally = CoverageTally(self._header)  # reads it only in `lines`, which completes it
        self._counted: set[Key] = set()
        self._failures = FailureSorter(keeps=False)

    def add(self, report: pytest.TestReport) -> None:
        if self._due is None and hasattr(report, _DUE):
            self._due = _unpacked(getattr(report, _DUE))
        if not hasattr(report, _RESULT):
            return
        result: Result = _unpacked(getattr(report, _RESULT))
        if key_of(result) in self._counted:  # other plug-ins repeat tests
            return
        self._counted.add(key_of(result))
        if result.status in FAULTS and hasattr(report, "wasxfail"):  # a mark excuses it
            result = replace(result, status=Status.XFAIL)
        self._tally.add(result)
        if result.red:
            self._failures.add(result)

    def lines(self) -> list[str]:
        if not (self._due and self._due.cases):
            return []
        due = self._due
        self._header["cases"] = due.cases
        self._header[HEADER_KEY] = to_cover(self._runner.operators, due.groups, due.probed)
        coverage = self._tally.coverage()
        return as_text(coverage and replace(coverage, narrowed=due.narrowed + coverage.narrowed))

    def what_to_fix(self) -> Iterator[str]:
        return priorities.lines(self._failures.groups, None)


def _packed(value: _Due | Result) -> str:
    """As text, since xdist and the plug-ins that log reports take only plain values."""
    return base64.b64encode(pickle.dumps(value)).decode()


def _unpacked(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))
