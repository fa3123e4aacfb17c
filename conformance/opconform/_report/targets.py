"""The report files that a command was asked for: checked first, written last."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opconform._casefiles.reader import holds_cases
from opconform._casefiles.tables.files import SUFFIXES
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._report.interrupts import interrupts
from opconform._report.results_file import Stored, may_hold_results, stamped
from opconform._report.runs import Run

# The module of `formats` for each flag. It is imported on demand, since most need pandas.
_RENDERERS = {"junit": "junit", "html": "page", "markdown": "markdown", "csv": "spreadsheet"}

Targets = Mapping[str, Path]


def requested(options: Mapping[str, Any], inputs: Iterable[Path | str | None]) -> Targets:
    """The reports among parsed options. Refuses a path that cannot or must not be written."""
    targets = {flag: options[flag] for flag in _RENDERERS if options.get(flag)}
    taken = {Path(path): "the command needs that file" for path in inputs if path}
    for flag, path in targets.items():
        with _writing(flag, path):
            if reason := next((why for other, why in taken.items() if _same(path, other)), None):
                raise UsageError(f"--{flag} {path}: {reason}, so it is left alone")
            if kind := _protected_kind(path):
                raise UsageError(f"--{flag} {path}: it is {kind}, so it is left alone")
            _try_opening(path)
        taken[path] = f"--{flag} names that file too"
    if targets and "backend" in options:  # a run, which may be stopped before `reporting` begins
        header = {"command": "run", "backend": options["backend"]}
        interrupts.cleanups.append(lambda: write(targets, [Run.of(stamped(header), ())]))
    return targets


def write(targets: Targets, runs: Sequence[Run]) -> None:
    for flag, path in targets.items():
        renderer = importlib.import_module(f"{__package__}.formats.{_RENDERERS[flag]}")
        content = renderer.render(runs)
        with _writing(flag, path):
            path.write_bytes(content)


def empty_old_reports(targets: Targets) -> None:
    """Call first: if a run cannot start, or is killed, an old report must not pass for its own."""
    for flag, path in targets.items():
        with _writing(flag, path):
            if path.is_file():
                os.truncate(path, 0)


@contextlib.contextmanager
def reporting(
    targets: Targets | None, header: Mapping[str, Any], earlier: Stored | None
) -> Iterator[Callable[[Result], None]]:
    """Yields a function that takes each result, and writes the reports however the run ends."""
    if not targets:
        yield lambda _: None
        return
    header, results = stamped(header), list(earlier.results if earlier else ())
    try:
        yield results.append
    finally:
        with interrupts.held():
            interrupts.cleanups.clear()
            write(targets, [Run.of(header, results)])


@contextlib.contextmanager
def _writing(flag: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"--{flag}: cannot write {path}: {error.strerror}") from None


def _same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:  # one of them is yet to be written
        return os.path.realpath(path) == os.path.realpath(other)


def _protected_kind(path: Path) -> str | None:
    """What the file is, if the command may be reading it, as it does any case file in a folder."""
    if not path.is_file() or not path.stat().st_size:
        return None
    if may_hold_results(path):
        return "a results file"
    if path.suffix in (".py", ".so", ".bin", ".npy", ".pt"):
        return "code or a case's data"
    return "a case file" if path.suffix.lower() in SUFFIXES and holds_cases(path) else None


def _try_opening(path: Path) -> None:
    if path.is_fifo():  # its reader would see the end of the file
        return
    existed = os.path.lexists(path)
    if not path.parent.exists():
        path.parent.mkdir(parents=True)
    path.open("ab").close()
    if not existed:
        path.unlink()
