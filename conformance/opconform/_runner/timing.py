"""Times cases once all have been judged, one at a time, so that no worker competes with another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from opconform._judge.timed_call import TimedRound, bytes_of
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._model.severity import MILD, PRACTICAL
from opconform._model.timing import TIMING, Timing
from opconform._runner.batch import Batch
from opconform._runner.capacity import footprint
from opconform._runner.plan import Planner, Workers
from opconform._runner.workload import Workload

ROUNDS = 7
# So many cases take turns, which spreads the rounds of each over a few seconds.
_MOST_CASES, _MOST_BYTES = 24, 256 << 20

_WHILE_TIMED = Finding(TIMING, "this happened while the call was repeated, after it was judged")


@dataclass
class _Contender:
    """One case on one backend. `ending` is the result that put an end to its rounds."""

    workers: Workers
    case: Case
    rounds: list[TimedRound] = field(default_factory=list)
    ending: Result | None = None

    def run(self, group: int | None) -> Result:
        """A round, or without a `group` the verdict."""
        case = self.case.with_options(timed_with=group, diagnosed=False, keep_outputs=False)
        (result,) = self.workers.run([Batch.of([case], footprint(case))])
        return result

    def add_round(self, group: int) -> None:
        if self.ending:
            return
        if isinstance(result := self.run(group), TimedRound):
            self.rounds.append(result)
        else:
            self.ending = result

    @property
    def timing(self) -> Timing:
        rounds = [each.round for each in self.rounds if each.round]
        return Timing.of_rounds(rounds, self.rounds[0].size, self.rounds[0].covers)


def with_timings(
    results: Iterable[Result], workload: Workload, planner: Planner
) -> Iterator[Result]:
    """The results. Those to be timed come last, so that a resumed run has lost no timing."""
    chosen, held = workload.to_time.ids if workload.to_time else (), {}
    for result in results:
        if result.id in chosen and result.id not in held and is_worth_timing(result):
            held[result.id] = result
        else:
            yield result
    if not held:
        return
    planner.workers.close()  # an idle worker may hold a device's memory, or keep threads spinning
    cases = (case for batch in workload.batches for case in batch.cases() if case.id in held)
    for number, group in enumerate(_groups(cases)):
        yield from _timed(group, number, held, planner)


def is_worth_timing(result: Result) -> bool:
    """A kernel that skips work is fast, so one that fails, or is grossly wrong, gets no time."""
    if result.status in (Status.XFAIL, Status.TOLERATED):
        return result.severity in MILD
    return result.status in (Status.PASS, Status.INCONCLUSIVE)


def _groups(cases: Iterable[Case]) -> Iterator[list[Case]]:
    group: list[Case] = []
    for case in cases:
        if group and (
            len(group) == _MOST_CASES or sum(map(bytes_of, [*group, case])) > _MOST_BYTES
        ):
            yield group
            group = []
        group.append(case)
    yield group


def _timed(
    cases: Sequence[Case], group: int, held: dict[str, Result], planner: Planner
) -> Iterator[Result]:
    pairs = [
        (_Contender(planner.workers, case), _on_baseline(case, planner.baseline)) for case in cases
    ]
    for turn in range(ROUNDS):
        for pair in pairs:
            # Whichever is second finds the caches and the clock rate as the first left them.
            for side in filter(None, reversed(pair) if turn % 2 else pair):
                side.add_round(group)
    for own, baseline in pairs:
        result = held[own.case.id]
        if own.ending and own.ending.red:
            failure = replace(own.ending, findings=(*own.ending.findings, _WHILE_TIMED))
            yield planner.expectations.judge(failure)
        elif own.ending:
            yield _remarked(result, f"not timed: {_reason(own.ending)}")
        elif baseline and baseline.ending:
            remark = f"no baseline: {_reason(baseline.ending)}"
            yield _remarked(replace(result, timing=own.timing), remark)
        else:
            timing = replace(own.timing, baseline=baseline.timing if baseline else None)
            yield replace(result, timing=timing)


def _on_baseline(case: Case, workers: Workers | None) -> _Contender | None:
    """The baseline is judged too. The run's profile is not its own, so mild faults are let pass."""
    if workers is None:
        return None
    side = _Contender(workers, case.with_options(profile=None))
    if not is_worth_timing(verdict := side.run(None).at_level(PRACTICAL)):
        side.ending = verdict
    return side


def _reason(result: Result) -> str:
    first = next((each.message for each in result.findings), "").partition("\n")[0]
    return f"{result.status}: {first}" if result.red else first or result.status


def _remarked(result: Result, message: str) -> Result:
    return replace(result, findings=(*result.findings, Finding(TIMING, message)))
