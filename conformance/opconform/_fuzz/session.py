"""One fuzzing run: search until the time is up, then shrink and report each distinct failure."""

import contextlib
import dataclasses
import itertools
import random
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opconform._expectations.file import Expectations
from opconform._expectations.known import kinds_of
from opconform._fuzz.case_runner import CaseRunner
from opconform._fuzz.cases import PREFIX, cases, signatures_in
from opconform._fuzz.failures import Failure, Symptom, confirmed, shrunk
from opconform._fuzz.search import Round, leaving_no_files
from opconform._model.case import Case
from opconform._model.errors import UsageError, hint
from opconform._model.finding import Finding
from opconform._model.result import BAD, EXECUTED, Result, Status
from opconform._model.settings import Settings
from opconform._report import text
from opconform._report.dumps.collector import DumpCollector
from opconform._report.rerun import run_command
from opconform._report.results_file import ResultsFile
from opconform._report.terminal import Terminal
from opconform._report.words import counted
from opconform._suite.catalogue import catalogue
from opref import Operator

# Rounds start small, so that a short run reaches every operator.
_FIRST_ROUND, _LARGEST_ROUND = 16, 128
# While a hang is shrunk, a call this slow counts as one. The row is confirmed with the real limit.
_SHORT_TIMEOUT = 0.25


@dataclass(frozen=True)
class FuzzOptions:
    """The options of `opconform fuzz` that are no `Settings`."""

    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    seconds: float = 60.0
    shrink_seconds: float = 60.0
    examples: int | None = None
    max_elements: int = 1 << 21
    jobs: int | None = None
    devices: tuple[int, ...] = ()
    results: Path | None = None
    dump_on_fail: Path | None = None


def fuzz(settings: Settings, options: FuzzOptions, note: Callable[[str], None]) -> int:
    known = catalogue(settings.plugin)
    known.report(note)
    ops = _chosen(known.operators, options)
    expectations = Expectations(settings, note)
    dumps = DumpCollector(options.dump_on_fail, settings)
    with contextlib.ExitStack() as stack:
        stack.enter_context(leaving_no_files())
        runner = CaseRunner(settings, options.jobs, expectations, options.devices)
        stack.callback(runner.close)
        runtime = runner.pool.description
        header = {"command": "fuzz", **dataclasses.asdict(settings), **expectations.header}
        file = stack.enter_context(ResultsFile(options.results, {**header, "runtime": runtime}))
        terminal = stack.enter_context(Terminal(None))
        terminal.say(
            f"fuzzing {counted(len(ops), 'operator')} on {settings.backend}"
            f"{f' ({runtime})' if runtime else ''} for {options.seconds:g} s, seed {settings.seed}"
            + expectations.headline()
        )
        search = _Search(ops, settings, options, runner, terminal.say)
        reported = []
        try:
            for result in itertools.chain(known.failures(), search.results(note)):
                file.write(result)
                terminal.add(result)
            for case, result, row in search.distinct(expectations, dumps):
                terminal.counts[result.status] += 1
                terminal.say(_report(result, row, settings))
                extra = (Finding("row", row),) if row else ()
                result = dumps.take(replace(result, findings=(*result.findings, *extra)))
                file.write(result)
                reported += [expectations.admit(case)]
        except KeyboardInterrupt:  # the file must not hold the passes alone
            for result in search.as_found[len(reported) :]:
                file.write(result)
            raise
        dumps.write(reported, lambda _: run_command(["case.csv"], settings), note)
    if EXECUTED.isdisjoint(terminal.counts):
        note("no case was executed, so the run fails")
        return 1
    return int(not BAD.isdisjoint(terminal.counts) or runner.pool.crashed_on_closing)


def _chosen(known: Mapping[str, Operator], options: FuzzOptions) -> dict[str, Operator]:
    for name in options.ops:
        if name not in known:
            raise UsageError(f"--op {name}: no such operator{hint(name, known)}")
        if not signatures_in(known[name], options.dtypes):
            raise UsageError(f"--op {name}: it has no signature in {', '.join(options.dtypes)}")
    names = options.ops or known
    return {name: known[name] for name in names if signatures_in(known[name], options.dtypes)}


def _is_of_device(result: Result) -> bool:
    """A device that cannot be opened says nothing of the case, so there is nothing to shrink."""
    return "device" in kinds_of(result)


class _Search:
    def __init__(
        self,
        ops: Mapping[str, Operator],
        settings: Settings,
        options: FuzzOptions,
        runner: CaseRunner,
        say: Callable[[str], None],
    ) -> None:
        self._ops, self._settings, self._options, self._runner = ops, settings, options, runner
        self._say = say
        self._failures: dict[Symptom, Failure] = {}
        self._drawn: Counter[str] = Counter()
        self._seen: set[str] = set()
        self._supported: set[str] = set()

    @property
    def as_found(self) -> list[Result]:
        """The failures before shrinking."""
        return [failure.result for failure in self._failures.values()]

    def results(self, note: Callable[[str], None]) -> Iterator[Result]:
        """Every result but the failures of drawn cases, which are kept for `distinct`."""
        deadline = time.monotonic() + self._options.seconds
        active = list(self._ops)
        random.Random(self._settings.seed).shuffle(active)
        while active and time.monotonic() < deadline:
            name = active.pop(0)
            try:
                results = self._round(self._ops[name], deadline)
            except UsageError:
                raise
            except Exception as error:  # a team's own declaration may fail in any way
                cause = f"cannot draw a case of {name}: {type(error).__name__}: {error}"
                yield Result(
                    PREFIX + name, name, Status.ERROR, findings=(Finding("plugin", cause),)
                )
                continue
            yield from (x for x in results if x.status not in BAD or _is_of_device(x))
            if results[1:] and all(map(_is_of_device, results)):
                return
            if any("timeout" in kinds_of(result) for result in results):
                note(f"{name} hangs, so the search leaves it")
            elif self._drawn[name] >= _LARGEST_ROUND and name not in self._supported:
                continue
            elif self._drawn[name] != self._options.examples:
                active.append(name)
        for name in dict.fromkeys(self._options.ops):
            if name not in self._supported:
                finding = Finding("accounting", f"--op {name} was asked for, and never executed")
                yield Result(f"{PREFIX}{name}/none", name, Status.ERROR, findings=(finding,))
        if missed := [name for name in self._ops if name not in self._drawn]:
            note(f"no time was left for {counted(len(missed), 'operator')}, such as {missed[0]}")

    def distinct(
        self, expectations: Expectations, dumps: DumpCollector
    ) -> Iterator[tuple[Case, Result, str | None]]:
        """Each failure, shrunk, with its result and row. Those that shrink alike come only once."""
        deadline = time.monotonic() + self._options.shrink_seconds
        done: set[Symptom | str] = set()
        for turn, failure in enumerate(self._failures.values()):
            seconds = (deadline - time.monotonic()) / (len(self._failures) - turn)
            with self._runner_for(failure, expectations) as runner:
                smallest, _ = shrunk(failure, runner.one, seconds)
            op = self._ops[smallest.op]
            found = confirmed(failure, smallest, op, lambda x: self._runner.one(dumps.marked(x)))
            if done.isdisjoint(marks := (Symptom.of(found[1]), found[0].id)):
                done.update(marks)
                yield found

    def _round(self, op: Operator, deadline: float) -> list[Result]:
        options, seed, drawn = self._options, self._settings.seed, self._drawn[op.name]
        size = min(max(drawn, _FIRST_ROUND), _LARGEST_ROUND)
        if options.examples:
            size = min(size, options.examples - drawn)
        self._drawn[op.name] += size
        strategy = cases(op, options.max_elements, seed, options.dtypes)
        batch = Round(strategy, f"{seed}/{op.name}/{drawn}", size)
        fresh = {case.id: case for case in batch.cases() if case.id not in self._seen}
        if not self._seen:  # the first draw loads Hypothesis, which can outlast a short search
            deadline = time.monotonic() + options.seconds
        self._seen.update(fresh)
        unasked = not options.ops and catalogue(self._settings.plugin).is_later(op.name)
        due = (case.with_options(unasked=unasked) for case in fresh.values())
        results = {result.id: result for result in self._runner.many(due, deadline)}
        self._supported.update(r.op for r in results.values() if r.status in EXECUTED)
        for case in fresh.values():  # in the order drawn, whichever worker came first
            result = results.get(case.id)
            if not result or result.status not in BAD or _is_of_device(result):
                continue
            if Symptom.of(result) not in self._failures:
                self._failures[Symptom.of(result)] = Failure(case, result, batch, results)
                self._say(f"found in {op.name}: {text.gist(result)}")
        return list(results.values())

    def _runner_for(
        self, failure: Failure, expectations: Expectations
    ) -> contextlib.AbstractContextManager[CaseRunner]:
        if failure.result.status is not Status.TIMEOUT or self._settings.timeout <= _SHORT_TIMEOUT:
            return contextlib.nullcontext(self._runner)
        settings = replace(self._settings, timeout=_SHORT_TIMEOUT)
        return contextlib.closing(CaseRunner(settings, 1, expectations, self._options.devices))


def _report(result: Result, row: str | None, settings: Settings) -> str:
    lines = [f"\n{result.status.upper()} {result.id}", textwrap.indent(text.findings(result), "  ")]
    if row:
        lines += [
            f"  rerun, with these two lines as case.csv: {run_command(['case.csv'], settings)}"
        ]
    return "\n".join([*lines, row or ""])
