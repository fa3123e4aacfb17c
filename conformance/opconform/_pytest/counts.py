"""What a pytest session executed, gathered from its reports, which xdist passes on."""

from collections import Counter

import pytest

from opconform._model.result import Status
from opconform._pytest import options
from opconform._pytest.nodes import CALLED, CONCLUSIVE, FILTER, OP, STATUS
from opconform._report.ledger import Doubts
from opconform._suite.selection import Selection


class SessionCounts:
    def __init__(self) -> None:
        self._statuses: Counter[object] = Counter()
        self._reported: set[object] = set()
        self._executed: set[object] = set()
        self._calls_by_filter: Counter[str] = Counter()
        self._doubts = Doubts()

    def add(self, report: pytest.TestReport) -> None:
        properties = dict(report.user_properties)
        if report.when != "call" or STATUS not in properties:
            return
        self._statuses[properties[STATUS]] += 1
        self._reported.add(properties[OP])
        if properties[CALLED]:
            self._executed.add(properties[OP])
        if CONCLUSIVE in properties:
            self._doubts.add(str(properties[OP]), bool(properties[CONCLUSIVE]))
        for key, name in report.user_properties:
            if key == FILTER:
                self._calls_by_filter[str(name)] += bool(properties[CALLED])

    def shortfalls(self, config: pytest.Config) -> list[str]:
        """Why the session fails even if no test did."""
        found = ["no case was executed"] if self._statuses and not self._executed else []
        # Other ways of deselecting, such as --last-failed or a split over machines, leave the
        # operator to another session. So does a -k that picks among what the ini file asks for.
        filtered = config.option.opconform_probes and (
            config.option.keyword or config.option.markexpr
        )
        typed = [op for op in options.value(config, "probes", list) or () if op != "all"]
        asked = Selection(ops=typed, plugin=options.settings(config, str).plugin).ops
        asked = [op for op in asked if filtered or op in self._reported]
        if ops := [op for op in asked if op not in self._executed]:
            found.append(f"an operator that was asked for was never executed: {', '.join(ops)}")
        if idle := sorted(name for name, calls in self._calls_by_filter.items() if not calls):
            found.append(f"no case was executed of those asked for by {', '.join(idle)}")
        if doubted := self._doubts.ops:
            found.append(f"an operator's results were all inconclusive: {', '.join(doubted)}")
        return found

    def remark(self) -> str:
        if not (unsupported := self._statuses[Status.UNSUPPORTED]):
            return ""
        return (
            f"{unsupported:,} of {self._statuses.total():,} cases are unsupported, and were not "
            "tested; --opconform-require-supported fails any that the profile does not declare"
        )
