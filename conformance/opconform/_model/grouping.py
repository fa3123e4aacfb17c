"""Which failures are shown together, and which of them stands for the others."""

from collections.abc import Hashable

from opconform._model.result import Result, cause_of, undiagnosed


def showing_order(result: Result) -> tuple[bool, int, str]:
    """Least for the failure that stands for its group: the smallest that was diagnosed.

    The id decides between equal sizes, since the order of arrival varies.
    """
    return undiagnosed(result) is not None, result.elements or 0, result.id


def group_key(result: Result) -> Hashable:
    """Equal for failures with one cause. Without a known class, only one operator's are joined.

    A failure that was not diagnosed goes with the one that it looks like.
    """
    like = remark.detail if (remark := undiagnosed(result)) else {}
    if like.get("like_class"):
        return str(like["like_class"])
    cause = cause_of(result)
    if cause and cause.defect:
        return cause.defect
    findings = [f for f in result.findings if f.kind != "warning"]
    # These messages are about the call rather than about elements, so equal causes word them alike.
    texts = [f.message for f in findings if f.kind in ("crash", "harness", "variant")]
    if isinstance(variants := like.get("like_variants"), list):
        texts += map(str, variants)
    return result.status, result.op, findings[0].kind if findings else None, *texts
