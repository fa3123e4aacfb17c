"""Which failures are shown together, and which of them stands for the others."""

from collections.abc import Iterable
from typing import NamedTuple

from opconform._model.call_facts import CallFacts, LayoutTrait
from opconform._model.causes import OF_FORMULA
from opconform._model.finding import Finding
from opconform._model.result import Result, Status, cause_of, undiagnosed
from opconform._model.severity import Severity, gravest

# In multiples of the allowed error. A smaller one hardly shows what is wrong.
_CLEAR_EXCESS = 4
# The others of these come from code that operators share, such as a comparison or a store.
_OF_ONE_FORMULA = {*OF_FORMULA} - {"nan-lost", "neg-zero", "subnormal", "truncate", "narrow-path"}


class GroupKey(NamedTuple):
    """Equal for failures that have one severity and one cause.

    Attributes:
        op: None for a cause that joins the failures of several operators.
        looks: Without a class, what is alike in them.
    """

    severity: Severity | None
    defect: str | None
    op: str | None
    looks: tuple[str, ...] = ()


def defect_of(result: Result) -> str | None:
    """Its class. A failure that was not diagnosed has that of the one that it looks like."""
    if remark := undiagnosed(result):
        like = remark.detail.get("like_class")
        return str(like) if like else None
    cause = cause_of(result)
    return str(cause.defect) if cause and cause.defect else None


def group_key(result: Result) -> GroupKey:
    severity, defect = result.severity, defect_of(result)
    if severity is Severity.CONVENTION and (variants := _variants(result)):
        return GroupKey(severity, None, result.op, variants[:1])
    if defect:
        # One grave slip in a formula must not hide behind another operator's.
        is_own = severity is Severity.WRONG and defect in _OF_ONE_FORMULA
        return GroupKey(severity, defect, result.op if is_own else None)
    findings = [f for f in result.findings if f.kind != "warning"]
    first = gravest(findings) or next(iter(findings), None)
    # These messages are about the call rather than about elements, so equal causes word them alike.
    texts = [f.message for f in findings if f.kind in ("crash", "harness", "device")]
    return GroupKey(severity, None, result.op, (result.status, first.kind if first else "", *texts))


def symptom(result: Result) -> tuple[Status, str, str]:
    """How a failure shows, whatever its cause: such as a NaN in place of a number."""
    finding = gravest(result.findings)
    got = str(finding.detail.get("got", "")).lstrip("-") if finding else ""
    return result.status, finding.kind if finding else "", got if got in ("nan", "inf") else ""


def showing_order(result: Result) -> tuple[bool | int | str, ...]:
    """Least for the failure that stands for its group: one with a cause, and then the plainest."""
    plain = plainness(result.id, result.elements or 0, result.call, result.findings)
    return undiagnosed(result) is not None, defect_of(result) is None, *plain


def plainness(
    case_id: str, elements: int, call: CallFacts | None, findings: Iterable[Finding]
) -> tuple[bool | int | str, ...]:
    """Least for a failure that is far outside its bound, and then for a dense and small one.

    The id decides the rest, since the order of arrival varies.
    """
    finding = gravest(findings)
    excess = finding.detail.get("excess") if finding else None
    is_slight = isinstance(excess, float) and excess < _CLEAR_EXCESS
    views = len({*call.layouts, *call.output_layouts} - {LayoutTrait.DENSE}) if call else 0
    return is_slight, views, elements, case_id


def _variants(result: Result) -> tuple[str, ...]:
    like = remark.detail.get("like_variants") if (remark := undiagnosed(result)) else None
    own = (finding.message for finding in result.findings if finding.kind == "variant")
    return (*own, *map(str, like if isinstance(like, list) else ()))
