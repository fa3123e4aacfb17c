"""Tells the failures that are only about layouts from the others.

Neither suite ever passes a view, so most of their kernels take every tensor for contiguous.
"""

from collections import Counter

from opconform._model.call_facts import CallFacts, LayoutTrait
from opconform._model.result import FAULTS, Result, Status, cause_of, undiagnosed
from opconform._report.words import counted

# The diagnosis gives these once it has seen the same values pass in a plain layout.
_LAYOUT_CAUSES = ("strided-in", "strided-out", "mixed-layout", "offset", "stride-0", "misaligned")


def has_views(call: CallFacts) -> bool:
    return call.layouts != (LayoutTrait.DENSE,) or bool(call.output_layouts)


class LayoutTally:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        on_views = result.call is not None and has_views(result.call)
        if result.status in FAULTS:
            kind = (
                "layout" if _defect(result) in _LAYOUT_CAUSES else "view" if on_views else "dense"
            )
            self._counts[kind] += 1
        elif result.status is Status.PASS and not on_views:
            self._counts["passed"] += 1

    def remark(self) -> str:
        """Empty unless some failure is on a view."""
        layout, view, dense, passed = (
            self._counts[kind] for kind in ("layout", "view", "dense", "passed")
        )
        if not (layout or view):
            return ""
        if passed and not dense:
            said = (
                f"every failure is on a strided, offset or broadcast view, and the kernel passed "
                f"{counted(passed, 'case')} on contiguous tensors"
            )
        else:
            said = (
                f"of {counted(layout + view + dense, 'failure')}, {dense} on contiguous tensors, "
                f"{layout} only because of a view's layout, and {view} on views for another "
                "or an unknown cause"
            )
        return f"layouts: {said}. The problem itself passes no views; --contiguous leaves them out"


def _defect(result: Result) -> object:
    remark, cause = undiagnosed(result), cause_of(result)
    return remark.detail.get("like_class") if remark else cause and cause.defect
