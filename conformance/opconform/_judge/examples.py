"""Spares a failure its diagnosis when enough failures like it have had one.

A diagnosis calls the kernel several times more, and after a crash each call needs a new worker.
A failure goes without if the examples of one cause, from the same operator, account for it:

- there are `ENOUGH` of them,
- one of them is plainer, since reports show the plainest of a group, and
- each of its symptoms was shown by one whose case had no complication that this case lacks.

A second defect either shows in another way, or in a case that lacks what set off the first. So it
is still diagnosed. No verdict depends on any of this: a case whose known failure names a cause is
always diagnosed.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from opconform._model.call_facts import LayoutTrait, facts_of
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.grouping import group_key, plainness
from opconform._model.profile.failures import KINDS, FailureDescription
from opconform._model.result import UNDIAGNOSED, Result, cause_of
from opconform._model.severity import worst_of
from opconform._model.sources import Range
from opconform._model.tensor import Memory
from opref.dtypes import DTYPES, finfo, is_float

ENOUGH = 10

_SIZES = (16, 1024, 32_767)
_WIDEST_VECTOR = 16
_FEW_ULPS = 8
_HUGE = 1e4


@dataclass(frozen=True)
class DiagnosedFailure:
    """What later failures are compared with.

    Attributes:
        family: Only failures of one family are compared.
        group: Its `group_key`.
        defect, variants: The class that was found, if any, and what was said of variants.
    """

    id: str
    plainness: tuple[bool | int | str, ...]
    family: Hashable
    group: Hashable
    defect: str | None
    variants: tuple[str, ...]
    symptoms: frozenset[Hashable]
    complications: frozenset[Hashable]


class Examples:
    """The diagnosed failures that one process knows of.

    Attributes:
        listed: In the order in which it learned of them.
    """

    def __init__(self) -> None:
        self.listed: list[DiagnosedFailure] = []
        self._families: dict[Hashable, dict[Hashable, dict[str, DiagnosedFailure]]] = defaultdict(
            dict
        )

    def extend(self, examples: Iterable[DiagnosedFailure]) -> None:
        for example in examples:
            group = self._families[example.family].setdefault(example.group, {})
            if example.id not in group:
                group[example.id] = example
                self.listed.append(example)

    def learn(self, case: Case, result: Result) -> None:
        """Keep the result if it is a failure that was diagnosed."""
        kinds = {finding.kind for finding in result.findings}
        if UNDIAGNOSED in kinds or kinds.isdisjoint(KINDS) or not _may_go_without(case):
            return
        cause = cause_of(result)
        example = DiagnosedFailure(
            case.id,
            _plainness(case, result.findings),
            _family(case),
            group_key(result),
            cause.defect if cause else None,
            tuple(finding.message for finding in result.findings if finding.kind == "variant"),
            frozenset(_symptoms(case, result.findings)),
            _complications(case),
        )
        self.extend([example])

    def instead_of_diagnosis(self, case: Case, findings: Sequence[Finding]) -> Finding | None:
        """The finding for a failure that needs no diagnosis, or None if it needs one."""
        if not _may_go_without(case):
            return None
        symptoms, complications = set(_symptoms(case, findings)), _complications(case)
        own = _plainness(case, findings)
        for group in self._families[_family(case)].values():
            if len(group) < ENOUGH or own < min(each.plainness for each in group.values()):
                continue
            plainer = [each for each in group.values() if each.complications <= complications]
            if symptoms <= {symptom for each in plainer for symptom in each.symptoms}:
                return _undiagnosed(max(plainer, key=lambda each: len(each.symptoms & symptoms)))
        return None


def _known(case: Case) -> Sequence[FailureDescription]:
    return case.options.profile.known if case.options.profile else ()


def _family(case: Case) -> Hashable:
    """Known failures are not shown, so they cannot serve as examples for the others."""
    return case.op, bool(_known(case))


def _plainness(case: Case, findings: Sequence[Finding]) -> tuple[bool | int | str, ...]:
    elements = max(tensor.size for tensor in case.tensors)
    return plainness(case.id, elements, facts_of(case), findings)


def _may_go_without(case: Case) -> bool:
    needed = any(description.causes for description in _known(case))
    # An invalid call has no diagnosis to go without.
    return case.options.diagnosis_optional and not needed and not case.conditions.refusal


def _undiagnosed(like: DiagnosedFailure) -> Finding:
    outcome = f"whose cause is {like.defect}" if like.defect else "which was diagnosed"
    message = (
        f"it looks like {like.id}, {outcome}\n"
        "--case with its id diagnoses this one too, and --diagnose-all every failure"
    )
    detail = {"like": like.id, "like_class": like.defect, "like_variants": list(like.variants)}
    return Finding(UNDIAGNOSED, message, detail)


def _symptoms(case: Case, findings: Sequence[Finding]) -> Iterator[Hashable]:
    """What went wrong, as coarsely as still tells defects apart."""
    dtypes = dict(zip(case.outputs.labels, (out.dtype for out in case.outputs), strict=True))
    yield "first", worst_of(findings), next((f.kind for f in findings if f.kind in KINDS), None)
    for finding in findings:
        detail = finding.detail
        if finding.kind == "crash":
            yield finding.message.partition("\n")[0]
        elif finding.kind == "value" and "index" in detail:
            dtype = dtypes.get(detail["output"], "")
            expected, got = (_kind_of_number(detail[key], dtype) for key in ("expected", "got"))
            slight = (detail.get("max_ulp") or math.inf) <= _FEW_ULPS
            yield detail["output"], expected, got, slight
            yield "few", 4 * detail["wrong"] < detail["total"]
        elif finding.kind in KINDS:
            yield finding.kind
    # A limit of a launch or of an index type hides easily behind a defect of small cases.
    yield "large", _longest_axis(case) > _SIZES[-1]


def _kind_of_number(text: str, dtype: str) -> str:
    if dtype not in DTYPES or not is_float(dtype):
        return "exact"
    size = abs(float(text))
    if not math.isfinite(size):
        return str(size)
    if size < finfo(dtype).tiny:
        return "subnormal" if size else "zero"
    return "huge" if size > _HUGE else "ordinary"


def _complications(case: Case) -> frozenset[Hashable]:
    """What sets the case apart from the plainest call, and so may have set a defect off."""
    facts, conditions = facts_of(case), case.conditions
    tensors = [tensor for tensor in case.tensors if not tensor.fixed]
    extents = {extent for tensor in tensors for extent in tensor.shape}
    holds = {
        "empty": 0 in extents,
        "unusual rank": not 1 <= facts.rank <= 4,
        "remainder": any(t.shape and t.shape[-1] % _WIDEST_VECTOR for t in tensors),
        "fenced": any(tensor.memory is not Memory.GUARDED for tensor in tensors),
        "second call": conditions.earlier or conditions.reused,
        "own attributes": bool(case.attrs),
        "special data": any(t.source and not isinstance(t.source, Range) for t in tensors),
    }
    return frozenset(
        (
            facts.dtypes,
            *(name for name, value in holds.items() if value),
            *(size for size in _SIZES if _longest_axis(case) > size),
            *(("input", layout) for layout in facts.layouts if layout is not LayoutTrait.DENSE),
            *(("output", layout) for layout in facts.output_layouts),
        )
    )


def _longest_axis(case: Case) -> int:
    return max((extent for tensor in case.tensors for extent in tensor.shape), default=1)
