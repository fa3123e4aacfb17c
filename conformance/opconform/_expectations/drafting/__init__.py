"""Drafts the expectations of a backend from the results of some runs.

Each step takes what it explains out of the failures, and leaves the rest to the next:

1. `lacks`: the calls that the backend declines. Then the operators with atomic sums.
2. `defects`, for what goes wrong by a case's layout, size or attributes, rather than by its values.
3. `traits`: variants, flushing, 16-bit arithmetic, budgets and the signs of zeros.
4. `defects` again, for what is still wrong at particular values.

The steps go by what was observed, since a diagnosis may name a cause on one seed only.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from opconform._expectations.drafting import defects, lacks, traits
from opconform._expectations.drafting.entry import Entry, joined
from opconform._expectations.drafting.failures import OperatorResults
from opconform._expectations.drafting.toml_text import profile_text, table
from opconform._expectations.reader import FORMAT
from opconform._model.result import Result
from opconform._report.results_file import Stored

__all__ = ["Draft", "drafted", "profile_of"]


@dataclass(frozen=True)
class Draft:
    """A profile as TOML would give it, the known failures, worst first, and the case files."""

    profile: dict[str, Any]
    entries: list[Entry]
    suite: list[Path]

    def text(self, folder: Path) -> str:
        """The whole file, as it is to stand in `folder`."""
        suite = sorted(os.path.relpath(path, folder.resolve()) for path in self.suite)
        head = table({"format": FORMAT, "suite": suite})
        parts = [head, profile_text(self.profile), *(entry.toml() for entry in self.entries)]
        return "\n".join(filter(None, parts))


def drafted(runs: Sequence[Stored]) -> Draft:
    """It keeps the profile that the runs had, and adds to it."""
    by_op: dict[str, list[Result]] = defaultdict(list)
    for run in runs:
        for result in run.results:
            by_op[result.op].append(result)
    ops = [OperatorResults.of(op, by_op[op]) for op in sorted(by_op)]
    profile = dict(profile_of(runs[0]))
    lacks.declare(ops, profile)
    traits.declare_atomic_sums(ops, profile)
    shown = traits.shown(ops)
    entries = [entry for op in ops for entry in defects.gross_defects(op, shown[op.name])]
    traits.declare(ops, profile)
    entries += [entry for op in ops for entry in defects.other_defects(op)]
    entries = [
        entry.without_examples(partial(traits.may_pass, op=entry.ops[0], profile=profile))
        for entry in entries
    ]
    paths = {Path(path) for run in runs for path in run.header.get("paths", ())}
    return Draft(profile, joined(entries), [*{path.resolve() for path in paths if path.exists()}])


def profile_of(run: Stored) -> Any:
    return (run.header.get("expectations") or {}).get("profile") or {}
