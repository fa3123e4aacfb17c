"""Which cases a command works on."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import opref
from opconform._casefiles import read_cases
from opconform._casefiles.dialects.dispatch import Fallback
from opconform._casefiles.tables.files import within
from opconform._model.case import Case
from opconform._model.errors import UsageError, hint
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.result import Result, Status
from opconform._probes import GROUPS, OPT_IN, probes
from opconform._suite.bundled import bundled
from opconform._suite.catalogue import Catalogue, catalogue
from opconform._suite.support import stand_in_id
from opref import Operator


@dataclass(frozen=True)
class Selection:
    """The rows and probes that a command was asked for. With no `paths`, the bundled rows.

    Attributes:
        ops: May be given by their other names, and then hold those of their contracts.
        probes: "all" beside the rows, "none", or "only" those. None means all if there are no
            paths, and otherwise those that `opt_in` or `ids` name.
        opt_in: Groups of probes that run only on request.
        stand_in: Given an operator's name, the one result to give in place of its probes, if any.
    """

    paths: Sequence[Path] = ()
    ops: Sequence[str] = ()
    ids: Sequence[str] = ()
    soc: str | None = None
    probes: str | None = "none"
    opt_in: Sequence[str] = ()
    plugin: tuple[str, ...] = ()
    stand_in: Callable[[str], Result | None] | None = None

    def __post_init__(self) -> None:
        if all(name in opref.operators() for name in self.ops):
            return
        # Unknown names and broken plug-ins are reported by `items`, once the run has begun.
        with contextlib.suppress(UsageError):
            known = catalogue(self.plugin)
            names = (found for name in self.ops for found in known.named(name) or [name])
            object.__setattr__(self, "ops", list(dict.fromkeys(names)))

    def items(
        self, note: Callable[[str], None], *, goldens: bool = True
    ) -> Iterator[Case | Result]:
        """Cases, and results for the rows that cannot become one.

        Without `goldens`, a row that only a TTK golden plug-in knows is an unknown operator.
        """
        known = catalogue(self.plugin)
        known.report(note)
        operators = known.operators
        self._validate(known)
        if not self.paths:  # or the probes of a declaration that is broken would pass unseen
            yield from known.failures()
        if not (self.paths or self.ops or self.ids or self.probes == "none"):
            note(f"preparing the probes of up to {len(operators)} operators; --op picks some")
        missing = set(self.ids)
        for item in self._rows(operators, known.fallback if goldens else None, note):
            missing.discard(item.id)
            yield item
        for case in self._probes(operators):
            if not self.ids or case.id in missing:
                missing.discard(case.id)
                yield case
        if missing:
            name = min(missing)
            others = (
                self._probes(operators)
                if name.startswith(PREFIX)
                else read_cases(self._paths, operators, note=lambda _: None)
            )
            ids = [item.id for item in others]
            # The name of a matrix row is only the start of its cases' ids.
            under = next((x for x in ids if x.startswith(f"{name.rstrip('/*')}/")), None)
            advice = f"; give a whole id, such as {under}" if under else hint(name, ids)
            raise UsageError(f"--case {name}: no such case{advice}")

    @property
    def filters(self) -> dict[str, object]:
        """Under the command line's names, so that a rerun can select the same cases."""
        return {"op": self.ops, "case": self.ids, "probes": self.probes, "opt_in": self.opt_in}

    @property
    def _paths(self) -> Sequence[Path]:
        if self.paths:
            return self.paths
        folder = bundled("csv_cases")
        if not self.ops:
            return [folder]
        # Parsing every file takes longer than one operator's cases do.
        return [path for path in within(folder) if _may_hold(path, self.ops)]

    def _validate(self, known: Catalogue) -> None:
        for path in self.paths:
            if not path.exists():
                advice = f"; did you mean --op {path}?" if known.named(str(path)) else ""
                raise UsageError(f"{path}: no such file or folder{advice}")
        for name in self.ops:
            if name not in known.operators and not (self.plugin and self.paths):
                if name in known.goldens:
                    raise UsageError(f"--op {name}: a golden plug-in has no probes; name its rows")
                advice = "; repeat --op for each" if "," in name else known.hint(name)
                raise UsageError(f"--op {name}: no such operator{advice}")
        if self.probes == "only" and self.paths:
            raise UsageError("--probes only runs no rows, so it takes no PATH")
        if self.probes == "none" and self.opt_in:
            raise UsageError(f"--probes none rules out the {self.opt_in[0]} probes")

    def _rows(
        self,
        operators: Mapping[str, Operator],
        fallback: Fallback | None,
        note: Callable[[str], None],
    ) -> Iterator[Case | Result]:
        only_probes = self.ids and all(name.startswith(PREFIX) for name in self.ids)
        if self.probes == "only" or (only_probes and not self.paths):
            return
        for item in read_cases(
            self._paths, operators, soc=self.soc, note=note, only=self.ids, fallback=fallback
        ):
            # A row too broken to name its operator may be one of those asked for.
            nameless = isinstance(item, Result) and item.status is Status.INVALID and not item.op
            if not self.ops or item.op in self.ops or nameless:
                yield item

    def _probes(self, operators: Mapping[str, Operator]) -> Iterator[Case | Result]:
        if self.probes == "none":
            return
        named = [locate(name) for name in self.ids if name.startswith(PREFIX)]
        groups = set(self.opt_in)
        if self.probes or not self.paths:
            groups |= GROUPS.keys() - OPT_IN
        for name in dict.fromkeys(self.ops or operators):
            wanted = {group for op, group in named if op == name} if self.ids else groups
            if not wanted or name not in operators:
                continue
            whole = not self.ids or stand_in_id(name) in self.ids
            if whole and self.stand_in and (result := self.stand_in(name)):
                yield result
                if not self.ids:
                    continue
            yield from probes(operators[name], wanted)


def _may_hold(path: Path, ops: Sequence[str]) -> bool:
    """False only for another operator's own file that names none of `ops`."""
    if path.stem in ops or path.stem not in opref.operators():
        return True
    words = set(re.findall(rb"\w+", path.read_bytes()))
    return any(name.encode() in words for name in ops)
