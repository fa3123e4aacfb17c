"""What `verify` returns."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opconform._model.finding import Finding
from opconform._model.grouping import defect_of, showing_order
from opconform._model.result import Result, Status
from opconform._model.severity import rank
from opconform._model.timing import Timing
from opconform._report import text
from opconform._report.coverage.model import Coverage
from opconform._report.runs import Run
from opconform._verify import notebook

_LONGEST_REPR = 240  # pytest cuts the middle out of a longer one


@dataclass(frozen=True)
class FailedCase:
    """One case that went wrong.

    Attributes:
        id: `cases=` takes it.
        status: "fail", "crash", "timeout" or "tolerated"; or another, such as "error", if the
            kernel is not to blame.
        severity: "memory", "wrong", "edge", "accuracy" or "convention". None if the kernel is not
            to blame.
        cause: The class of its defect, such as "nan-lost", or None if none was found. One that was
            spared a diagnosis has the cause of those that it looks like.
        findings: Each has a `kind`, a `message` and a `detail`.
        rerun: The call that runs this case alone.
    """

    id: str
    status: str
    severity: str | None
    cause: str | None
    findings: tuple[Finding, ...] = field(repr=False)
    rerun: str = field(repr=False)


class Report:
    """The outcome of `verify`. `print` gives all of it, and it is true if it is `ok`.

    Attributes:
        ok: What exit code 0 means: no case failed, and what was asked for was judged.
        failures: The cases that fail the run, worst first, and then plainest first.
        tolerated: Likewise, those that `level="practical"` lets pass.
        counts: How many cases have each status that occurs.
        coverage: What was tested, and what was not.
        timings: With `time=True`, each timed case's id and its timing, in seconds.
    """

    def __init__(
        self,
        run: Run,
        coverage: Coverage,
        rerun: Callable[[Result], str],
        transcript: Sequence[str],
        notes: Sequence[str],
    ) -> None:
        self._run, self._rerun, self._transcript, self._notes = run, rerun, transcript, notes
        statuses = Counter(result.status for result in run.results)
        faulty = (r for r in run.results if r.red or r.status is Status.TOLERATED)
        self._faulty = sorted(faulty, key=lambda r: (rank(r.severity), showing_order(r)))
        self.ok: bool = not run.ledger.red
        self.failures: list[FailedCase] = [self._failure(r) for r in self._faulty if r.red]
        self.tolerated: list[FailedCase] = [self._failure(r) for r in self._faulty if not r.red]
        self.counts: Mapping[str, int] = {s.value: statuses[s] for s in Status if statuses[s]}
        self.coverage: Coverage = coverage
        self.timings: Mapping[str, Timing] = {r.id: r.timing for r in run.results if r.timing}

    def assert_ok(self) -> None:
        """Raise `AssertionError` with the whole report, unless it is `ok`."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        notes = (f"note: {text.one_line(note)}" for note in self._notes)
        return "\n".join([self._headline(), *notes, *self._transcript])

    def __repr__(self) -> str:
        line = self._headline()
        if worst := next((result for result in self._faulty if result.red), None):
            line += f". Worst: {text.one_line(worst.id)}: {text.gist(worst)}"
        return f"<{text.clipped(line, _LONGEST_REPR - 2)}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return notebook.render(
            self._headline(), self._run, self.coverage, self._rerun, self._notes, ok=self.ok
        )

    def _failure(self, result: Result) -> FailedCase:
        return FailedCase(
            result.id,
            result.status.value,
            result.severity.value if result.severity else None,
            defect_of(result),
            result.findings,
            self._rerun(result),
        )

    def _headline(self) -> str:
        run, counts = self._run, self.counts
        subject = f"{text.one_line(' and '.join(self.coverage.operators))} on {run.label}"
        if self.failures:
            kinds = Counter(failure.severity or failure.status for failure in self.failures)
            listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
            failed = f"{len(self.failures):,} of {len(run.results):,} cases failed ({listed})"
            return f"FAILED {subject}: {failed}"
        if shortfalls := [str(each) for each in run.shortfalls]:
            return f"FAILED {subject}: {shortfalls[0][0].lower()}{shortfalls[0][1:]}"
        return f"PASSED {subject}: {', '.join(f'{n:,} {status}' for status, n in counts.items())}"
