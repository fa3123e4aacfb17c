"""Finds cases and runs them one at a time, in a worker process that lasts for the session."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pytest

from opconform._cli.options import count
from opconform._expectations.file import Expectations
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.finding import Finding
from opconform._model.result import ACCOUNTING, Result, Status, result_of
from opconform._pytest import options
from opconform._report.ledger import id_key
from opconform._report.rerun import environment
from opconform._report.runs import Run
from opconform._runner.arrivals import ArrivalCheck
from opconform._runner.batch import Batch
from opconform._runner.capacity import footprint, too_large, usable_memory
from opconform._runner.dimensions import PendingDimensions
from opconform._runner.workers.pool import WorkerPool
from opconform._suite.catalogue import catalogue
from opconform._suite.selection import Selection
from opconform._suite.sieve import Sieve, dtypes_named
from opconform._suite.support import StandIns, requiring_support
from opconform._suite.trials import DtypeTrials
from opconform._suite.unprobed import asks_for_probes, unprobed_errors

Key = tuple[str, str | None, int | None]


def key_of(item: Case | Result) -> Key:
    """The same for a case and its result. Unlike an id, it tells apart rows of the same name."""
    return item.id, item.file, item.line


class Runner:
    """Finds and runs the cases of one pytest session.

    Raises `UsageError` for bad options, and on the first case if the backend cannot be loaded.

    Attributes:
        shown: The settings for people, with paths from where pytest was started. Workers get
            absolute paths, since a test or a fixture may change the folder.
        notes: What the command line would print beside the results.
        files: The case files that were collected.
        found: All that was collected, whether or not pytest goes on to run it.
        asked_for_probes: The operators whose probes were collected, but for any filters.
        probed: Those of them that the backend has, unless their probes are picked by id.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._folder = config.invocation_params.dir
        self._settings = options.settings(config, str)
        self.shown = options.settings(config, self.relative)
        self.notes: dict[str, None] = {}
        self._max_elements = options.value(config, "max_elements", count)
        self._memory = usable_memory()
        self._pool: WorkerPool | None = None
        self._expectations = Expectations(self._settings, self.notes.setdefault)
        self._settled: set[tuple[str, str | None]] = set()
        dtypes = dtypes_named(options.value(config, "dtype", list) or (), "--opconform-dtype")
        self.sieve = Sieve(options.value(config, "case", list) or (), dtypes)
        self.quick = bool(options.value(config, "quick", bool))
        self._thorough = bool(options.value(config, "thorough", bool))
        self._diagnose_all = bool(options.value(config, "diagnose_all", bool))
        self.files: list[Path] = []
        self.found: set[Key] = set()
        self.asked_for_probes: set[str] = set()
        self.probed: set[str] = set()
        self.operators = catalogue(self._settings.plugin, self._settings.golden_role).operators
        self._dimensions = PendingDimensions(self.operators)

    def relative(self, path: Path) -> str:
        inside = path.is_relative_to(self._folder)
        return os.path.relpath(path, self._folder) if inside else str(path)

    def rows(self, file: Path) -> Iterator[Case | Result]:
        self.files.append(file)
        return self._items([file], (), "none")

    def probes(self, ops: Sequence[str]) -> Iterator[Case | Result]:
        return self._items([], () if "all" in ops else ops, "only")

    def unmatched_filter(self) -> Result | None:
        """Once all is collected, a red result if a filter has matched none of it."""
        selection = Selection(self.files, probes=None, plugin=self._settings.plugin)
        try:
            selection.check_matches(self.sieve, self.notes.setdefault)
        except UsageError as error:
            return Result("filters", "", Status.INVALID, findings=(Finding("filter", str(error)),))
        return None

    def outcome(self, subject: Case | Result) -> Result:
        if isinstance(subject, Case):
            needed = footprint(subject, self._settings.compare)
            skipped = too_large(subject, needed, self._memory, self._max_elements)
            result = skipped or self._run(subject, needed).at_level(self._settings.level)
        else:
            result = subject
        if self._settings.require_supported:
            return requiring_support(result, self._expectations.profile)
        return result

    def failure_text(self, result: Result) -> str:
        header = {"command": "run", "paths": ["."], "environment": environment()}
        return Run.of(header | vars(self.shown), ()).account(result)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def _loaded(self) -> WorkerPool:
        self._pool = self._pool or WorkerPool(self._settings, 1, self._memory)
        _ = self._pool.description
        return self._pool

    def _lacking(self) -> Mapping[str, str]:
        try:
            return self._loaded().lacking
        except UsageError:  # the first case says so, and a run that only collects need not
            return {}

    def _trial(self, case: Case) -> Result:
        try:
            return self.outcome(self._expectations.admit(case))
        except UsageError:  # as in `_lacking`
            return result_of(case, Status.ERROR)

    def _run(self, case: Case, needed: int) -> Result:
        pool, batches = self._loaded(), [Batch.of([case], needed)]
        self._dimensions.measure(case)
        try:
            answers = map(self._expectations.judge, pool.run(batches))
            answers = map(self._dimensions.attach, answers)
            first, *others = ArrivalCheck([id_key(case.id)]).checked(answers, batches)
        except BaseException:  # Ctrl-C or another plug-in's timeout: the worker is still busy
            self.close()
            raise
        if not others:
            return first
        self.close()  # a worker that is out of step would answer for the next case too
        findings = (f for r in (first, *others) for f in r.findings if f.kind == ACCOUNTING)
        return result_of(case, Status.ERROR, *findings)

    def _items(self, paths: list[Path], ops: Sequence[str], probes: str) -> Iterator[Case | Result]:
        soc, plugin = self._settings.soc, self._settings.plugin
        stand_ins = StandIns(self._lacking, self._expectations.profile)
        selection = Selection(
            paths,
            ops,
            self.sieve.names,
            soc,
            probes,
            plugin=plugin,
            golden_role=self._settings.golden_role,
            stand_in=stand_ins,
            thorough=self._thorough,
            trials=DtypeTrials(self._trial, self._lacking),
            dtypes=self.sieve.dtypes,
            quick=self.quick,
            diagnose_all=self._diagnose_all,
            shared_sieve=self.sieve,
        )
        items = self._expectations.items(selection, self.notes.setdefault)
        for item in itertools.chain(items, unprobed_errors(selection, stand_ins.given)):
            if isinstance(item, Result):
                # A stale expectation comes up with every file that has its operator.
                if (item.id, item.file) in self._settled:
                    continue
                self._settled.add((item.id, item.file))
            self.found.add(key_of(item))
            yield item
        if probes == "only":
            self.asked_for_probes = set(selection.ops or self.operators)
        if asks_for_probes(selection):
            self.probed = self.asked_for_probes.difference(stand_ins.given)
