"""One run, from selecting the cases to the exit code."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import opref
from opconform._case import Case, Tolerance
from opconform._report.rerun import rerun_command
from opconform._report.results_file import ResultsFile
from opconform._report.terminal import Terminal, counted
from opconform._result import BAD, EXECUTED, Result
from opconform._runner.capacity import admit, usable_cpus, usable_memory
from opconform._runner.pool import Pool
from opconform._selection import Selection
from opconform._settings import Settings


def run(
    selection: Selection,
    settings: Settings,
    *,
    jobs: int | None,
    max_elements: int | None,
    results: Path | None,
    note: Callable[[str], None],
) -> int:
    memory = usable_memory()
    items = [
        admit(item, memory, max_elements) if isinstance(item, Case) else item
        for item in selection.items(opref.operators(), note)
    ]
    if settings.compare not in ("close", "cosine") and (unused := _with_tolerances(items)):
        note(
            f"the tolerance columns of {counted(unused, 'case')} go unused under --compare "
            f"{settings.compare}; --compare close reads them"
        )
    paths = [str(path) for path in selection.paths]
    rerun = functools.partial(rerun_command, settings=settings, paths=paths)
    with (
        Pool(settings, min(jobs or usable_cpus(), len(items) or 1)) as pool,
        ResultsFile(
            results,
            command="run",
            paths=paths,
            runtime=pool.description,
            **dataclasses.asdict(settings),
        ) as file,
        Terminal(len(items), rerun) as terminal,
    ):
        runtime = pool.description and f" ({pool.description})"
        terminal.say(
            f"{counted(len(items), 'case')} on {settings.backend}{runtime}, seed {settings.seed}"
        )
        for result in pool.run(items):
            file.write(result)
            terminal.add(result)
    if not EXECUTED & terminal.counts.keys():
        note("no case was executed, so the run fails")
        return 1
    return int(bool(BAD & terminal.counts.keys()))


def _with_tolerances(items: Sequence[Case | Result]) -> int:
    unset = (Tolerance(), Tolerance(atol=1e-8))  # many files spell out TTK's default
    return sum(
        any(tolerance not in unset for tolerance in item.tolerances)
        for item in items
        if isinstance(item, Case)
    )
