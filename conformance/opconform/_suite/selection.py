"""Which cases a command works on."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import opref
from opconform._casefiles import read_cases
from opconform._checks.declaration import contradiction
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.finding import Finding
from opconform._model.probe_ids import PREFIX
from opconform._model.result import NO_PROBES, Result, Status
from opconform._model.settings import GoldenRole
from opconform._model.wildcards import is_pattern
from opconform._probes import GROUPS, OPT_IN, plain_probes, probes
from opconform._probes.quick import quick_subset
from opconform._probes.signatures import rare_labels, thorough_labels
from opconform._suite.advice import advice_among, advice_on_probes
from opconform._suite.catalogue import Catalogue, catalogue
from opconform._suite.onnx_names import check_dims
from opconform._suite.rows import bundled_files, rows_of
from opconform._suite.sieve import Sieve, dtypes_named
from opconform._suite.support import stand_in_id
from opconform._suite.trials import DtypeTrials
from opref import Operator


def _quiet(_: str) -> None:
    pass


@dataclass(frozen=True)
class Selection:
    """The rows and probes that a command was asked for. With no `paths`, the bundled rows.

    Attributes:
        ops: May be given by their other names, and then hold those of their contracts.
        ids: Whole ids, and patterns in which `*` matches any text.
        probes: "all" beside the rows, "none", or "only" those. None means all if there are no
            paths, and otherwise those that `opt_in` or `ids` name.
        opt_in: Groups of probes that run only on request.
        stand_in: Given an operator's name, the one result to give in place of its probes, if any.
        thorough: Each dtype gets all the probes that an operator's main signature does.
        trials: Finds the signature that gets them on a backend which lacks the main one.
        dtypes: May be given by their aliases, and then hold their names.
        quick: Keep only the `quick_subset` of what the other filters select, and any whole ids.
        diagnose_all: Every failure is to be diagnosed, and not only those of whole `ids`.
        left_out: Told the id of each case that is met and then dropped by a filter.
        shared_sieve: The sieve of `ids` and `dtypes`, where several selections make up one run.
            Its owner calls `check_matches`.
        dims: The sizes of models' open dimensions, each as NAME=SIZE.
    """

    paths: Sequence[Path] = ()
    ops: Sequence[str] = ()
    ids: Sequence[str] = ()
    soc: str | None = None
    probes: str | None = "none"
    opt_in: Sequence[str] = ()
    plugin: tuple[str, ...] = ()
    stand_in: Callable[[str], Result | None] | None = None
    thorough: bool = False
    trials: DtypeTrials | None = None
    dtypes: Sequence[str] = ()
    quick: bool = False
    diagnose_all: bool = False
    left_out: Callable[[str], None] = _quiet
    shared_sieve: Sieve | None = None
    dims: Sequence[str] = ()
    golden_role: GoldenRole = GoldenRole.AS_RELEASED

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtypes", dtypes_named(self.dtypes))
        if all(name in opref.operators() for name in self.ops):
            return
        # Unknown names and broken plug-ins are reported by `items`, once the run has begun.
        with contextlib.suppress(UsageError):
            known = self.catalogue
            names = (found for name in self.ops for found in known.named(name) or [name])
            object.__setattr__(self, "ops", list(dict.fromkeys(names)))

    def items(
        self, note: Callable[[str], None], *, goldens: bool = True
    ) -> Iterator[Case | Result]:
        """Cases, and results for the rows that cannot become one.

        Without `goldens`, a row that only a TTK golden plug-in knows is an unknown operator.
        """
        known = self.catalogue
        known.report(note)
        self._validate(known)
        if not self.paths:  # or the probes of a declaration that is broken would pass unseen
            yield from known.failures()
        if not (self.paths or self.ops or self.ids or self.probes == "none"):
            note(f"preparing the probes of up to {len(known.operators)} operators; --op picks some")
        sieve = self.shared_sieve or Sieve(self.ids, self.dtypes)
        rows = self._rows(sieve, known, goldens, note)
        for _, of_a_file in itertools.groupby(rows, lambda item: item.file):
            kept = self._thinned(of_a_file, sieve, known.operators)
            yield from kept if self.paths else self._marked(kept, known)
        yield from self._marked(self._probes(sieve, known.operators, note), known)
        if not self.shared_sieve:
            self.check_matches(sieve, note)

    def check_matches(self, sieve: Sieve, note: Callable[[str], None]) -> None:
        """Raise `UsageError` for a name that has matched nothing, or if no dtype has."""
        for name in sieve.unmatched:
            lack = "matches no case" if is_pattern(name) else "no such case"
            raise UsageError(f"--case {name}: {lack}{self._advice(name)}")
        if absent := sieve.absent_dtypes:
            lack = f"--dtype {', '.join(absent)}: no selected case has such a dtype"
            if sieve.dtypes_met:
                lack += f"; they have {', '.join(sorted(sieve.dtypes_met))}"
            if len(absent) < len(sieve.dtypes):
                note(lack)
            elif sieve.dtypes_met:  # or else the results say why there is no case at all
                raise UsageError(lack)
        for name in sieve.of_other_dtypes:
            raise UsageError(f"--case {name}: --dtype leaves out all that it names")

    @property
    def catalogue(self) -> Catalogue:
        return catalogue(self.plugin, self.golden_role)

    @property
    def probed(self) -> tuple[str, ...] | None:
        """The operators that may get probes. None if any may."""
        named = any(name.startswith(PREFIX) or is_pattern(name) for name in self.ids)
        wanted = self.probes or self.opt_in or named or not self.paths
        return (tuple(self.ops) or None) if wanted and self.probes != "none" else ()

    @property
    def filters(self) -> dict[str, object]:
        """What a rerun needs to select the same cases."""
        ids = [name for name in self.ids if not is_pattern(name)]
        always = {"op": self.ops, "case": ids, "probes": self.probes, "opt_in": self.opt_in}
        patterns = list(filter(is_pattern, self.ids))
        # Without the keys that are not set, these equal the filters of a release that lacks them.
        if_set = {"pattern": patterns, "dtype": self.dtypes, "quick": self.quick}
        if_set["thorough"] = self.thorough
        return always | {key: value for key, value in if_set.items() if value}

    def _marked(self, items: Iterator[Case | Result], known: Catalogue) -> Iterator[Case | Result]:
        """The suite's own cases, with those that only the growth of the catalogue brings in."""
        for item in items:
            named = self.ops or item.id in self.ids or any(item.op in each for each in self.ids)
            if isinstance(item, Case) and not named and known.is_later(item.op):
                yield item.with_options(unasked=True)
            else:
                yield item

    def _validate(self, known: Catalogue) -> None:
        for path in self.paths:
            if not path.exists():
                advice = f"; did you mean --op {path}?" if known.named(str(path)) else ""
                raise UsageError(f"{path}: no such file or folder{advice}")
        check_dims(self.paths, self.dims)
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
        self, sieve: Sieve, known: Catalogue, goldens: bool, note: Callable[[str], None]
    ) -> Iterator[Case | Result]:
        only_probes = sieve.names and all(name.startswith(PREFIX) for name in sieve.names)
        if self.probes == "only" or (only_probes and not self.paths):
            return iter(())
        read = functools.partial(
            read_cases,
            operators=known.operators,
            soc=self.soc,
            dims=self.dims,
            fallback=known.roles.fallback if goldens else None,
            rivals=known.roles if goldens else None,
        )
        return rows_of(self.ops, self._paths, read, sieve, note)

    @property
    def _paths(self) -> Sequence[Path]:
        return self.paths or bundled_files(self.ops, self.catalogue.taken_over)

    def _probes(
        self, sieve: Sieve, operators: Mapping[str, Operator], note: Callable[[str], None]
    ) -> Iterator[Case | Result]:
        if self.probed == ():
            return
        usual = set(self.opt_in)
        asked = any(pattern.startswith(PREFIX) for pattern in sieve.patterns.texts)
        if self.probes or asked or not self.paths:
            usual |= GROUPS.keys() - OPT_IN
        thin = []
        for name in dict.fromkeys(self.ops or operators):
            if name in operators and (groups := sieve.groups(name, GROUPS, usual)):
                op = operators[name]
                cases = probes(op, groups, self._in_full(op, sieve))
                yield from self._or_stand_in(op, self._thinned(cases, sieve, operators), sieve)
                if not (self.thorough or sieve.names) and _lacks_main_dtypes(op, sieve):
                    thin.append(name)
        if thin:
            whose = thin[0] if len(thin) == 1 else f"{len(thin)} operators"
            note(
                f"--dtype leaves out the dtype that most probes of {whose} are made in; "
                "--thorough makes them in every dtype"
            )

    def _in_full(self, op: Operator, sieve: Sieve) -> set[str]:
        """The labels of the signatures that get every probe. An id reaches its own."""
        labels = {*sieve.named_labels[op.name], *(thorough_labels(op) if self.thorough else ())}
        labels.update(rare_labels(op, sieve.dtypes))
        if self.trials and (sieve.patterns.texts or not sieve.names):
            # A quantiser has several dtypes of codes for each of data, and a kernel often one.
            selected = functools.partial(sieve.admits_dtypes, op=op)
            taken = self.trials(op, selected, without_main=self.thorough and op.quantises)
            labels.update(filter(None, [taken]))
        return labels

    def _or_stand_in(
        self, op: Operator, cases: Iterator[Case | Result], sieve: Sieve
    ) -> Iterator[Case | Result]:
        """The probes of `op`, or its stand-in and just those that are named by their ids."""
        asked = stand_in_id(op.name) in sieve.ids
        # What a pattern or a dtype selects must be known, for one that selects nothing is an error.
        filtered = bool(sieve.names or sieve.dtypes)
        if filtered:
            selected = list(itertools.islice(cases, 1))
            # With no id to look for, one probe settles it, and making the rest takes long.
            if not sieve.settled:
                selected += cases
            cases = itertools.chain(selected, cases)
            asked = asked or any(case.id not in sieve.ids for case in selected)
        if (asked or not filtered) and (result := self._in_place_of_probes(op)):
            sieve.keeps(result, None)
            yield result
            if sieve.ids:
                yield from (case for case in cases if case.id in sieve.ids)
        else:
            yield from cases

    def _in_place_of_probes(self, op: Operator) -> Result | None:
        if self.stand_in and (result := self.stand_in(op.name)):
            return result
        if fault := contradiction(op):
            finding = Finding(NO_PROBES, fault)
            return Result(stand_in_id(op.name), op.name, Status.ERROR, findings=(finding,))
        return None

    def _thinned(
        self, items: Iterable[Case | Result], sieve: Sieve, operators: Mapping[str, Operator]
    ) -> Iterator[Case | Result]:
        """What the sieve and `quick` keep of one file's rows, or of one operator's probes."""
        candidates: dict[str, list[Case]] = defaultdict(list)
        for item in items:
            if not sieve.keeps(item, operators.get(item.op)):
                self.left_out(item.id)
            elif self.quick and isinstance(item, Case) and item.id not in sieve.ids:
                candidates[item.op].append(item)
            else:
                yield item
        for name, cases in candidates.items():
            plugin = cases[0].origin.plugin
            kept = quick_subset(cases, plugin.operator() if plugin else operators[name])
            yield from kept
            for case_id in {case.id for case in cases} - {case.id for case in kept}:
                self.left_out(case_id)

    def _advice(self, name: str) -> str:
        """What to add when `name` matches nothing."""
        known = self.catalogue
        if not name.startswith(PREFIX):
            rows = read_cases(self._paths, known.operators, note=_quiet, dims=self.dims)
            return advice_among(name, (item.id for item in rows))
        if self.probes == "none":
            return "; it names probes, and this command selects none"
        return advice_on_probes(name, known, self.ops)


def _lacks_main_dtypes(op: Operator, sieve: Sieve) -> bool:
    """Whether the sieve keeps some signature of the operator, but not the main one."""
    if not sieve.dtypes:
        return False
    kept = (any(sieve.admits_dtypes(x, op) for x in cases) for _, cases in plain_probes(op))
    return not next(kept) and any(kept)
