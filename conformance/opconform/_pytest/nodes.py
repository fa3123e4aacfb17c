"""Case files and probes as collectors, and cases as tests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result, Status
from opconform._pytest.runner import Runner
from opconform._report import text
from opconform._report.ledger import is_conclusive

RUNNER = pytest.StashKey[Runner]()
# The names of user properties, which travel from xdist's workers and into JUnit XML.
STATUS = "opconform_status"
OP = "opconform_op"
CALLED = "opconform_called"
CONCLUSIVE = "opconform_conclusive"
FILTER = "opconform_filter"


class CaseFile(pytest.File):
    def collect(self) -> Iterator["CaseItem"]:
        return _tests(self, self.config.stash[RUNNER].rows(self.path))


class Probes(pytest.Collector):
    def __init__(self, *, ops: Sequence[str], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._ops = ops

    def collect(self) -> Iterator["CaseItem"]:
        return _tests(self, self.config.stash[RUNNER].probes(self._ops))


class CaseItem(pytest.Function):
    """One case as a test. It is a `Function`, so that autouse fixtures and other plug-ins work.

    Attributes:
        subject: The case, or a result that needs no run. Not for other plug-ins.
        op, dtype, elements: As in a results file.
        result: None until the case has run.
    """

    def __init__(self, *, subject: Case | Result, **keywords: Any) -> None:
        super().__init__(callobj=_case, **keywords)
        self.subject = subject
        self.result: Result | None = None
        self.op = subject.op
        self.dtype = subject.tensors[0].dtype if isinstance(subject, Case) else subject.dtype
        self.elements = (
            max(t.size for t in subject.tensors) if isinstance(subject, Case) else subject.elements
        )
        self.add_marker(pytest.mark.opconform(op=self.op, dtype=self.dtype))
        self.extra_keyword_matches.update(filter(None, (self.op, self.dtype)))

    def runtest(self) -> None:
        runner = self.config.stash[RUNNER]
        self.result = result = self._outcome(runner)
        self.user_properties += [(STATUS, result.status.value), (OP, text.one_line(result.op))]
        self.user_properties.append((CALLED, result.called))
        self.user_properties += [(FILTER, name) for name in runner.sieve.filters_met_by(result)]
        if (conclusive := is_conclusive(result)) is not None:
            self.user_properties.append((CONCLUSIVE, conclusive))
        if result.max_ulp is not None:
            self.user_properties.append(("max_ulp", result.max_ulp))
        if result.bound_used is not None:
            self.user_properties.append(("bound_used", result.bound_used))
        if result.red:
            shown = replace(result, file=result.file and runner.relative(Path(result.file)))
            pytest.fail(runner.failure_text(shown), pytrace=False)
        if result.status is Status.XFAIL:
            pytest.xfail(text.gist(result))
        if result.status is Status.TOLERATED:
            pytest.xfail(f"tolerated ({result.severity}): {text.gist(result)}")
        if result.status is not Status.PASS:
            pytest.skip(f"{result.status}: {text.gist(result)}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (self.subject.line or 1) - 1, self.name

    def _outcome(self, runner: Runner) -> Result:
        try:
            return runner.outcome(self.subject)
        except UsageError as error:  # every other case would fail in the same way
            self.session.shouldfail = message = f"opconform: {text.one_line(error)}"
        pytest.fail(message, pytrace=False)


def _case() -> None:
    """Stands for a case where pytest wants a function. `CaseItem.runtest` does the work."""


def _tests(parent: pytest.Collector, subjects: Iterable[Case | Result]) -> Iterator[CaseItem]:
    try:
        for subject in subjects:
            yield CaseItem.from_parent(parent, name=text.one_line(subject.id), subject=subject)
    except UsageError as error:
        raise parent.CollectError(f"opconform: {text.one_line(error)}") from None
