"""The hooks that are registered once cases are asked for."""

from __future__ import annotations  # older releases of pytest do not export TerminalReporter

import fnmatch
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from opconform._casefiles.reader import holds_cases
from opconform._casefiles.tables.files import SUFFIXES
from opconform._model.errors import UsageError
from opconform._pytest import options
from opconform._pytest.counts import SessionCounts
from opconform._pytest.coverage import CoverageSender, SessionCoverage
from opconform._pytest.nodes import RUNNER, CaseFile, CaseItem, Probes
from opconform._pytest.runner import Runner
from opconform._report.text import one_line


class Hooks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._counts = SessionCounts()
        try:
            self._runner = config.stash[RUNNER] = Runner(config)
        except UsageError as error:
            raise pytest.UsageError(f"opconform: {one_line(error)}") from None
        config.add_cleanup(self._runner.close)
        self._whole = not hasattr(config, "workerinput")  # a worker of xdist sees only its part
        self._sender = CoverageSender(self._runner)
        self._coverage = SessionCoverage(self._runner)

    def pytest_report_header(self) -> str:
        settings = self._runner.shown
        return one_line(f"opconform: backend {settings.backend}, seed {settings.seed}")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CaseFile | None:
        relative = os.path.relpath(file_path, self._config.rootpath)
        patterns = self._config.getini("opconform_files")
        wanted = self._config.getoption("opconform") or any(
            fnmatch.fnmatch(relative, pattern) for pattern in patterns
        )
        if not wanted or file_path.suffix.lower() not in SUFFIXES:
            return None
        hidden = file_path.name.startswith((".", "~$"))
        if parent.session.isinitpath(file_path) or (not hidden and holds_cases(file_path)):
            return CaseFile.from_parent(parent, path=file_path)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        ops = options.value(self._config, "probes", list)
        if isinstance(collector, pytest.Session) and ops:
            report.result.append(
                Probes.from_parent(collector, name="probes", nodeid="probes", ops=ops)
            )
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        """A filter that matches nothing becomes a failing test, which xdist passes on too."""
        option = self._config.option
        # An ini file's filters also serve sessions that collect other files, as --last-failed does.
        typed = option.opconform_case or option.opconform_dtype
        if typed and not getattr(option, "lf", False) and (red := self._runner.unmatched_filter()):
            items.append(CaseItem.from_parent(session, name=red.id, subject=red))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and isinstance(report.longrepr, tuple):
            path, line, _ = item.reportinfo()  # a skip points at the row, not at this plug-in
            report.longrepr = str(path), line + 1, report.longrepr[2]
        self._sender.attach(item, report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._counts.add(report)
        if self._whole:
            self._coverage.add(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        outcome = yield
        if self._whole and not self._config.option.collectonly:
            if shortfalls := self._counts.shortfalls(self._config):
                self._fail("\n".join(f"{text}, so the run fails" for text in shortfalls))
            elif not session.testsfailed and (remark := self._counts.remark()):
                self._runner.notes[remark] = None
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, object, object]:
        """After pytest's own list of failures, which is long and in the order of collection."""
        outcome = yield
        for line in self._coverage.lines():
            terminalreporter.line(line)
        for note in self._runner.notes:
            terminalreporter.line(f"opconform: {one_line(note)}", yellow=True)
        for line in self._coverage.what_to_fix():
            terminalreporter.line(line)
        return outcome

    def _fail(self, message: str) -> None:
        """As a test, so that pytest's reports are red too, and not only its exit code."""
        place = ("opconform", None, "whole run")
        for when in ("setup", "call", "teardown"):
            failed = when == "call"
            report = pytest.TestReport(
                "opconform::whole run",
                place,
                {},
                "failed" if failed else "passed",
                message if failed else None,
                when,
            )
            self._config.hook.pytest_runtest_logreport(report=report)
