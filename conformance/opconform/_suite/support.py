"""Cases that a backend does not support, and what `--require-supported` makes of them."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from opconform._model.finding import Finding
from opconform._model.probe_ids import PREFIX
from opconform._model.profile.declared import DECLARED, Profile
from opconform._model.profile.patterns import literal
from opconform._model.result import UNDECLARED, Result, Status

_SIZES = re.compile(r"[(\[][-\d, ]*[)\]]|\b\d+\b")


class StandIns:
    """One result in place of the probes of each operator that the backend has no function for.

    Args:
        lacking: Asks the backend, which may still be loading, so it is called as late as can be.
        among: If given, no other operator gets one.

    Attributes:
        given: The operators that got one.
    """

    def __init__(
        self,
        lacking: Callable[[], Mapping[str, str]],
        profile: Profile | None,
        among: Collection[str] | None = None,
    ) -> None:
        self._lacking, self._profile, self._among = lacking, profile, among
        self.given: list[str] = []

    def __call__(self, op: str) -> Result | None:
        if (self._among is not None and op not in self._among) or op not in self._lacking():
            return None
        self.given.append(op)
        reason, profile = self._lacking()[op], self._profile
        declared = profile and (profile.declares_operator(op) or profile.foresees_lack(op, reason))
        detail = dict(DECLARED) if declared else {}
        finding = Finding("unsupported", reason, detail)
        return Result(stand_in_id(op), op, Status.UNSUPPORTED, findings=(finding,))


def stand_in_id(op: str) -> str:
    return PREFIX + op


def is_stand_in(result: Result) -> bool:
    return result.status is Status.UNSUPPORTED and result.id == stand_in_id(result.op)


def is_undeclared(result: Result) -> bool:
    """Unsupported, and neither the profile nor the kind of backend accounts for it."""
    return result.status is Status.UNSUPPORTED and not any(
        finding.kind == "unsupported" and finding.detail.get("declared")
        for finding in result.findings
    )


def requiring_support(result: Result, profile: Profile | None = None) -> Result:
    """The result under `--require-supported`. It keeps its status, and a finding makes it red."""
    if result.red or not is_undeclared(result):
        return result
    if profile and _is_unread_row(result) and _declares_row(profile, result):
        first, *others = result.findings
        return replace(result, findings=(replace(first, detail=first.detail | DECLARED), *others))
    return replace(result, findings=(*result.findings, Finding(UNDECLARED, _advice(result))))


def reason_of(result: Result) -> str:
    """Why a case is unsupported, without the place, operator and sizes that set it apart."""
    return _SIZES.sub("", re.sub(rf"\b{re.escape(result.op)}\b", "", _reason(result)))


def _is_unread_row(result: Result) -> bool:
    """The harness lacks its dtype or format, so it has no tensors that a profile could match."""
    return result.dtype is None and not is_stand_in(result)


def _declares_row(profile: Profile, row: Result) -> bool:
    return any(
        replace(lack, cases=None, messages=None).whole
        and lack.scope.covers(row.op)
        and (not lack.cases or row.id in lack.cases)
        and (not lack.messages or _reason(row) in lack.messages)
        for lack in profile.lacks
    )


def _reason(result: Result) -> str:
    message = next((f.message for f in result.findings if f.kind == "unsupported"), "")
    return message.removeprefix(f"{result.file}:{result.line}: ")


def _advice(result: Result) -> str:
    keys = {"op": result.op, "dtype": result.dtype}
    if _is_unread_row(result):
        keys = {"cases": literal(result.id)}
    lines = (
        f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value
    )
    advice = "if that is intended, declare it in the --expect file"
    if result.dtype:
        advice += "; `layout`, `mix` or `message` would narrow this entry"
    return "\n".join([f"{advice}:", "[[profile.lacks]]", *lines])
