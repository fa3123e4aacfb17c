"""Judges what came back from a program or a board, by the very checks of `opconform run`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from opconform._checks.sharpness import ALL_OPEN
from opconform._data import choose, plan, sized
from opconform._data.unspecified import NO_EVIDENCE
from opconform._expectations.file import Expectations
from opconform._golden import manifest
from opconform._golden.board.returned import BoardReplay, sent_images
from opconform._golden.board.strides import ignored_strides
from opconform._golden.replay import NoOutputs, Replay, ValuesReplay
from opconform._golden.stored import BadFile, case_of, path_in, read_dense, read_input, tensor_of
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.recorded import Recordings
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.errors import hint
from opconform._model.finding import Finding
from opconform._model.result import EXCUSED, Result, Status, result_of
from opconform._model.settings import Settings
from opconform._runner.dimensions import PendingDimensions
from opconform._suite.support import requiring_support
from opref import Operator

# No control of a diagnosis can be run.
_EVERY_CONTROL = range(sys.maxsize)


class DataComparison:
    def __init__(
        self,
        folder: Path,
        operators: Mapping[str, Operator],
        settings: Settings,
        expectations: Expectations,
    ) -> None:
        self._folder, self._operators = folder, operators
        self._settings, self._expectations = settings, expectations
        self._recordings, self._dimensions = Recordings(), PendingDimensions(operators)

    def results(self, entries: Sequence[Mapping[str, Any]]) -> list[Result]:
        """A failure is judged again once all cases have been seen, which its diagnosis draws on."""
        first = [self._result(entry, diagnosed=False) for entry in entries]
        found = []
        for entry, result in zip(entries, first, strict=True):
            if result.status is Status.FAIL or result.status in EXCUSED:
                result = self._result(entry, diagnosed=True)
            result = self._expectations.judge(result).at_level(self._settings.level)
            if self._settings.require_supported:
                result = requiring_support(result, self._expectations.profile)
            found.append(result)
        return found

    def _result(self, entry: Mapping[str, Any], *, diagnosed: bool) -> Result:
        case_id, name = str(entry.get("id")), str(entry.get("op"))
        place = str(self._folder / manifest.NAME)
        if name not in self._operators:
            finding = Finding("unknown-op", f"no operator {name}{hint(name, self._operators)}")
            return Result(case_id, name, Status.UNKNOWN_OP, place, None, (finding,))
        op = self._operators[name]
        try:
            case, replay = self._read(entry, op)
            _check_shapes(case, case.conditions.reading_of(op))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = str(error) if isinstance(error, BadFile) else f"the entry is damaged: {error}"
            return Result(case_id, name, Status.INVALID, place, None, (Finding("invalid", cause),))
        if isinstance(admitted := self._expectations.admit(case), Result):
            return admitted
        self._dimensions.measure(case)
        try:
            result = self._judged(admitted, op, replay(admitted), diagnosed)
        except NoOutputs as verdict:
            result = result_of(case, verdict.status, *verdict.findings)
        return self._dimensions.attach(result)

    def _read(
        self, entry: Mapping[str, Any], op: Operator
    ) -> tuple[Case, Callable[[Case], Replay]]:
        """The case, and what reads the answer to it."""
        folder, inputs = self._folder, entry["inputs"]
        if "result" not in entry:
            case = case_of(entry, op, folder, [x and read_input(x, folder) for x in inputs])
            paths = [path_in(folder, output["file"]) for output in entry["outputs"]]
            return case, partial(_dense_outputs, paths=paths)
        sent = sent_images(entry, folder)
        values = [
            region.values(sent.data[0], tensor_of(stored)) if region else None
            for stored, region in zip(inputs, sent.regions, strict=False)
        ]
        case = case_of(entry, op, folder, values)
        return case, partial(BoardReplay, sent=sent, path=path_in(folder, entry["result"]))

    def _judged(self, case: Case, op: Operator, replay: Replay, diagnosed: bool) -> Result:
        def placed(context: FailureContext) -> Cause | None:
            return ignored_strides(context, replay) if isinstance(replay, BoardReplay) else None

        recordings = self._recordings
        diagnose = partial(recordings.diagnose, placed) if diagnosed else recordings.learn
        case = case.with_options(fatal_controls=_EVERY_CONTROL)
        result = judge_case(case, op, replay, self._settings, diagnose=diagnose)
        if replay.lacked_data:
            void = (Status.INCONCLUSIVE, ALL_OPEN) if op.derived else (Status.SKIPPED, NO_EVIDENCE)
            return result_of(case, *void)
        if result.status is Status.PASS:
            recordings.passed(case)
        return result


def judge(
    entry: Mapping[str, Any], operators: Mapping[str, Operator], folder: Path, mode: str
) -> Result:
    """The verdict on one case of a manifest, by the contract alone."""
    settings = Settings(compare=mode)
    comparison = DataComparison(folder, operators, settings, Expectations(settings, print))
    return comparison.results([entry])[0]


def _check_shapes(case: Case, op: Operator) -> None:
    due = sized(case, choose(case, op, 0)).outputs if op.data_dependent else plan(case, op).outputs
    if [each.shape for each in due] != [output.shape for output in case.outputs]:
        raise ValueError("its output shapes contradict the operator's shape rule")


def _dense_outputs(case: Case, paths: Sequence[Path]) -> Replay:
    try:
        return ValuesReplay(case, list(map(read_dense, paths, case.outputs)))
    except BadFile as error:
        raise NoOutputs(Status.FAIL, Finding("output-file", str(error))) from None
