"""Reads the rows that a selection may want, and as few others as it can."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import opref
from opconform._casefiles.tables.files import within
from opconform._model.case import Case
from opconform._model.result import Result, Status
from opconform._suite.bundled import bundled
from opconform._suite.sieve import Sieve


def bundled_files(ops: Sequence[str], without: Collection[str]) -> list[Path]:
    """The bundled case files that may have rows of `ops`, less those of the operators `without`."""
    folder = bundled("csv_cases")
    if not (ops or without):
        return [folder]
    paths = (path for path in within(folder) if path.stem not in without)
    # Parsing every file takes longer than one operator's cases do.
    return [path for path in paths if not ops or _may_hold(path, ops)]


def rows_of(
    ops: Sequence[str],
    paths: Sequence[Path],
    read: Callable[..., Iterator[Case | Result]],
    sieve: Sieve,
    note: Callable[[str], None],
) -> Iterator[Case | Result]:
    """The rows of `ops`, or of any operator if there are none, for the sieve to choose from.

    Args:
        read: `read_cases`, with the operators and their like filled in.
    """
    items = read(paths, note=note, only=sieve.names)
    if sieve.patterns.texts:
        # Whole ids go first, as a row may have a star in its name. A pipe is read only once.
        files = [path for path in paths if path.is_file() or path.is_dir()]
        named = {item.id: item for item in read(files, note=lambda _: None, only=sieve.names)}
        for case_id in named:
            sieve.take_literally(case_id)
        others = (item for item in read(paths, note=note) if item.id not in named)
        items = itertools.chain(named.values(), others)
    for item in items:
        # A row too broken to name its operator may be one of those asked for.
        nameless = isinstance(item, Result) and item.status is Status.INVALID and not item.op
        if not ops or item.op in ops or nameless:
            yield item


def _may_hold(path: Path, ops: Sequence[str]) -> bool:
    """False only for another operator's own file that names none of `ops`."""
    if path.stem in ops or path.stem not in opref.operators():
        return True
    words = set(re.findall(rb"\w+", path.read_bytes()))
    return any(name.encode() in words for name in ops)
