"""`verify` itself: from its arguments to a report."""

import contextlib
import itertools
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import opref
from opconform._expectations.file import Expectations
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result, Status
from opconform._model.settings import Settings
from opconform._model.severity import LEVELS
from opconform._report import speed
from opconform._report.coverage.model import Coverage
from opconform._report.coverage.tally import CoverageTally
from opconform._report.coverage.wording import as_text
from opconform._report.dumps.collector import DumpCollector
from opconform._report.runs import Run
from opconform._runner.arrivals import ArrivalCheck
from opconform._runner.capacity import usable_cpus, usable_memory
from opconform._runner.plan import ExecutionOptions, Planner, Workers
from opconform._runner.session import results_of
from opconform._runner.workload import Workload
from opconform._suite.catalogue import add_in_memory, drop_in_memory
from opconform._suite.selection import Selection
from opconform._verify import arguments, terms
from opconform._verify.in_process import InProcess
from opconform._verify.isolation import isolated, refuse_recursion
from opconform._verify.plain_calls import plain_calls, try_reference
from opconform._verify.report import Report
from opconform._verify.subject import Subject
from opconform._verify.transcript import Transcript
from opref import Operator
from opref.derived import PlainReference

_MOST_JOBS = 8  # one operator's cases keep no more busy
_calls = itertools.count()
# A call uses what belongs to the whole process: the warning filters, cloudpickle's registry and the
# judge's notes. And a fork must not catch another call halfway through an import.
_one_at_a_time = threading.RLock()


def verify(
    kernel: Callable[..., Any],
    op: Operator | str,
    *,
    dtypes: Iterable[object] | None = None,
    arrays: str | None = None,
    device: object = None,
    level: str = Settings.level,
    quick: bool = False,
    seed: int = Settings.seed,
    expect: str | os.PathLike[str] | None = None,
    isolate: bool = True,
    backward: bool = False,
    cases: Iterable[object] | None = None,
    timeout: float = Settings.timeout,
    jobs: int | None = None,
    time: bool = False,
) -> Report:
    """Judge a kernel against an operator. Prints nothing, and writes no files.

    Args:
        kernel: Takes the inputs by position and the attributes by name, and returns the results,
            or takes `out` and fills it.
        op: An operator, as `opconform.reference` makes one, or the name of a bundled one.
        dtypes: Only these, each with all the probes. By default, all that the operator takes.
        arrays: What the kernel takes, "numpy" or "torch". By default, what the reference does.
        device: Where PyTorch's tensors lie. By default, on the CPU.
        level: "strict" fails on every severity, and "practical" only on memory and wrong.
        quick: Only a few cases of each group of probes.
        seed: For the data.
        expect: A file with the kernel's profile and known failures.
        isolate: Run the kernel in other processes, so that a crash or a hang costs one case.
            Otherwise it runs in this thread, where a debugger works.
        backward: Check a PyTorch kernel's gradients too.
        cases: Only the cases with these ids, in which `*` matches any text.
        timeout: Seconds for each call of an isolated kernel.
        jobs: How many processes. By default one for each CPU, up to 8, and one for a device.
        time: Also time the kernel, on the largest plain probe of each dtype or on the `cases`.

    Raises:
        TypeError, ValueError: An argument is wrong, or the reference cannot be evaluated.
    """
    __tracebackhide__ = True
    refuse_recursion()
    arguments.check_flags(quick=quick, isolate=isolate, backward=backward, time=time)
    names, ids = arguments.dtype_names(dtypes), arguments.case_names(cases)
    op = op.also_in(names) if isinstance(op, PlainReference) else op
    subject = arguments.subject_of(kernel, op, arrays, device, backward)
    bundled = opref.operators().get(subject.op.name) is subject.op
    settings = Settings(
        backend=_label(subject),
        seed=arguments.whole("seed", seed),
        timeout=arguments.seconds(timeout),
        plugin=() if bundled else (f"<verify {next(_calls)}>",),
        expect=arguments.path("expect", expect),
        level=arguments.one_of("level", level, LEVELS),
        time=bool(time),
    )
    usual_jobs = min(usable_cpus(), _MOST_JOBS) if subject.device == "cpu" else 1
    jobs = usual_jobs if jobs is None else arguments.whole("jobs", jobs, least=1)
    try:
        if settings.plugin:
            add_in_memory(settings.plugin, subject.operators)
        selection = Selection(
            ops=[each.name for each in subject.operators],
            ids=ids,
            # The bundled rows belong to the bundled operator, and not to another of its name.
            probes="all" if bundled else "only",
            plugin=settings.plugin,
            thorough=bool(names),
            dtypes=names,
            quick=bool(quick),
        )
        with _one_at_a_time:
            return _run(subject, selection, settings, jobs if isolate else None)
    except UsageError as error:
        raise ValueError(terms.reworded(str(error))) from None
    finally:
        drop_in_memory(settings.plugin)


def _run(subject: Subject, selection: Selection, settings: Settings, jobs: int | None) -> Report:
    """Without `jobs`, the cases run in this process."""
    __tracebackhide__ = True
    notes: dict[str, None] = {}
    expectations, memory = Expectations(settings, notes.setdefault), usable_memory()
    trials = _trials(subject, selection, settings)
    rerun = _rerun(subject, settings)
    place: contextlib.AbstractContextManager[Workers]
    if jobs is None:
        place = contextlib.closing(InProcess(subject, settings))
    else:
        place = isolated(subject, settings, jobs, memory, trials)
    # Made here, so that the time that it states includes the start.
    transcript = Transcript(rerun, lambda: as_text(_coverage(tally, selection)))
    with place as workers:
        dumps, execution = DumpCollector(None, settings), ExecutionOptions()
        planner = Planner(selection, settings, execution, expectations, dumps, workers, memory)
        workload, header = planner.plan(None, notes.setdefault)
        if selection.ids:  # they may all be of the forward operator, or all of its gradient
            header["asked"]["ops"] = []
        # The header's filters would be worded as options of the command line.
        tally = CoverageTally(header | {"filters": {}})
        results = []
        with transcript:
            for result in _results(subject, workload, planner):
                results.append(result)
                tally.add(result)
                transcript.add(result)
            for line in speed.lines(header, results):
                transcript.say(line)
    said = [*notes, *filter(None, expectations.headline().split("\n"))]
    return Report(
        Run.of(header, results),
        _coverage(tally, selection),
        rerun,
        [line if line.startswith(" ") else terms.reworded(line) for line in transcript.lines],
        [terms.reworded(note) for note in said],
    )


def _trials(subject: Subject, selection: Selection, settings: Settings) -> list[Case]:
    """Plain calls of the kernel. Raises if a reference cannot make them, or lacks the dtypes."""
    __tracebackhide__ = True
    for op in subject.operators if settings.plugin else ():
        for case in plain_calls(op, selection.dtypes)[:1]:
            try_reference(case, op, settings.seed)
    taken = dict.fromkeys(name for s in subject.op.signatures for name in (*s.inputs, *s.outputs))
    if selection.dtypes and taken.keys().isdisjoint(selection.dtypes):
        asked = " or ".join(selection.dtypes)
        raise ValueError(f"{subject.op.name} takes no {asked}; it has {', '.join(taken)}")
    return plain_calls(subject.op, selection.dtypes)


def _results(subject: Subject, workload: Workload, planner: Planner) -> Iterator[Result]:
    """Ends at the first case that takes the reference into a function that cannot be traced."""
    __tracebackhide__ = True
    operators = {op.name: op for op in subject.operators}
    arrivals = ArrivalCheck(workload.due)
    for result in arrivals.checked(results_of(workload, planner), workload.batches):
        if result.status is Status.ERROR and "Untraceable" in result.findings[0].message:
            for case in (case for batch in workload.batches for case in batch.cases()):
                if case.id == result.id:
                    try_reference(case, operators[case.op], planner.settings.seed)
        yield terms.with_reworded_findings(result)


def _coverage(tally: CoverageTally, selection: Selection) -> Coverage:
    coverage = tally.coverage()
    assert coverage is not None  # the header has the operators' scopes
    filters = {"quick": selection.quick, "dtypes": selection.dtypes, "cases": selection.ids}
    narrowed = terms.keywords({name: value for name, value in filters.items() if value})
    return replace(coverage, narrowed=(*narrowed, *coverage.narrowed))


def _label(subject: Subject) -> str:
    name = terms.name_of(subject.kernel) or getattr(
        subject.kernel, "__name__", type(subject.kernel).__name__
    )
    return f"{name} (torch, {subject.device})" if subject.arrays == "torch" else str(name)


def _rerun(subject: Subject, settings: Settings) -> terms.Rerun:
    op = subject.op
    given_and_usual = {
        "arrays": (subject.arrays, op.arrays),
        "device": (subject.device, "cpu"),
        "backward": (subject.gradient is not None, False),
        **{
            name: (getattr(settings, name), getattr(Settings, name))
            for name in ("level", "seed", "expect", "timeout")
        },
    }
    options = {name: given for name, (given, usual) in given_and_usual.items() if given != usual}
    kernel = terms.name_of(subject.kernel) or "kernel"
    if not settings.plugin:
        return terms.Rerun(kernel, json.dumps(op.name), options)
    return terms.Rerun(kernel, op.name if op.name != kernel else "op", options)
