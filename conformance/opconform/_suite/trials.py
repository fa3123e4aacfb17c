"""Finds the dtypes to probe in full on a backend that lacks an operator's main ones.

Most probes are made in one signature only, usually float32's. A kernel for 16-bit floats alone
would decline those, and pass on the few that are left.
"""

import itertools
from collections.abc import Callable, Collection, Mapping

from opconform._model.case import Case
from opconform._model.result import Result, Status
from opconform._probes import plain_probes, unusual_probes
from opref import Operator

IN_FULL = "in_full"  # the key of `DtypeTrials.found` in a results file's header


class DtypeTrials:
    """Makes plain calls in each signature in turn, until the backend takes one.

    Args:
        outcome: Runs a case. Its result is no part of the run's.
        lacking: Gives the operators that the backend has no function for.
        before: What an earlier run found, which one that resumes or repeats it must keep to.

    Attributes:
        found: For each operator whose main signature was declined, the label of the one taken.
    """

    def __init__(
        self,
        outcome: Callable[[Case], Result],
        lacking: Callable[[], Collection[str]],
        before: Mapping[str, str] | None = None,
    ) -> None:
        self._outcome, self._lacking, self._before = outcome, lacking, before
        self.found: dict[str, str] = {}

    def __call__(
        self, op: Operator, selected: Callable[[Case], bool], *, without_main: bool = False
    ) -> str | None:
        """The label, if it is not the main one. Only `selected` calls reach the backend.

        If those leave out the main signature, there are trials only `without_main`.
        """
        before = self._before
        label = self._tried(op, selected, without_main) if before is None else before.get(op.name)
        if label:
            self.found[op.name] = label
        return label

    def _tried(
        self, op: Operator, selected: Callable[[Case], bool], without_main: bool
    ) -> str | None:
        if len(op.signatures) < 2 or op.name in self._lacking():
            return None
        rounds = enumerate(plain_probes(op)), enumerate(unusual_probes(op))
        for turn, (label, cases) in itertools.chain(*rounds):
            if not (turn or without_main or all(map(selected, cases))):
                return None
            trials = (case.with_options(diagnosed=False) for case in filter(selected, cases))
            if not all(_is_declined(self._outcome(trial)) for trial in trials):
                return label if turn else None
        return None


def _is_declined(result: Result) -> bool:
    refused = any(finding.kind == "rejected" for finding in result.findings)
    return refused or result.status is Status.UNSUPPORTED
