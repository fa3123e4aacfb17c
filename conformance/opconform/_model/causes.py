"""The vocabulary of causes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from opconform._model.finding import Finding
from opref.dtypes import Array

# Defects in how tensors are addressed. They are often in code that many operators share.
OF_PLACEMENT = (
    *("strided-in", "strided-out", "mixed-layout", "offset", "stride-0", "neg-stride"),
    *("misaligned", "broadcast", "index-32", "oob-read", "alias", "stale-cache"),
)
OF_SHAPE = ("body-tail", "last-tile", "size-limit", "empty", "rank-edge")
OF_MEMORY = ("unwritten", "dirty-read", "oob-write", "clobber", "race", "fp-env")
# Defects in one operator's own arithmetic.
OF_FORMULA = (
    *("nan-lost", "inf-to-nan", "neg-zero", "subnormal", "boundary", "attr-round", "attr-path"),
    *("tie-index", "reduce-seed", "exp-overflow", "mid-overflow", "cancel", "variance"),
    *("narrow-acc", "narrow-path", "truncate", "half-tie", "div-sign", "div-trap", "padding"),
    *("own-dtype", "narrow-index", "double-round", "approximation", "saturation"),
)
CLASSES = (*OF_PLACEMENT, *OF_SHAPE, *OF_MEMORY, *OF_FORMULA)
# A known failure that names the broader class covers these too, as it did in release 0.1.0.
_BROADER = {"padding": "last-tile", "double-round": "narrow-path", "own-dtype": "narrow-acc"}


@dataclass(frozen=True)
class Cause:
    """`defect` is one of `CLASSES`, or None for an observation that fits no class.

    Attributes:
        elements: By the position of an output, a mask of those that it was seen in. None means
            that it rests on a control in which nothing at all was wrong.
        of_place: That control differs only in where the tensors lie, or in what ran before.
        final: For an observation: controls have confirmed it, so no later rule may name a class.
    """

    defect: str | None
    message: str
    elements: Mapping[int, Array] | None = field(default=None, compare=False)
    of_place: bool = False
    final: bool = False

    def finding(self) -> Finding:
        return Finding("cause", self.message, {"class": self.defect})


_MEMORY = {
    "unwritten": Cause("unwritten", "leaves output elements untouched"),
    "dirty-read": Cause("dirty-read", "uses memory that it has not written"),
    "out-of-bounds": Cause("oob-write", "stores outside its buffers"),
    "input-modified": Cause("clobber", "writes to an input"),
    "nondeterministic": Cause("race", "equal calls give different results, as in a data race"),
    "fp-env": Cause("fp-env", "does not restore the floating-point modes"),
}


def with_broader(causes: Iterable[Cause]) -> Iterator[Cause]:
    for cause in causes:
        yield cause
        if cause.defect in _BROADER:
            yield replace(cause, defect=_BROADER[cause.defect])


def class_of_finding(finding: Finding) -> str | None:
    """The class that a finding shows all by itself."""
    if finding.kind == "bias" and finding.detail.get("mean", 0) < 0:
        return "truncate"
    return _MEMORY[finding.kind].defect if finding.kind in _MEMORY else None


def cured_by_control(proved: Iterable[Cause], finding: Finding) -> set[str]:
    """The classes that account for all of a finding.

    A wrong address can break any memory check. A wrong size or attribute says nothing of those,
    but for the elements that a skipped tile leaves unwritten.
    """
    ordinary = finding.kind == "unwritten" or finding.kind not in _MEMORY
    whole = (cause for cause in proved if cause.elements is None)
    return {cause.defect for cause in whole if cause.defect and (cause.of_place or ordinary)}


def from_memory_checks(findings: Iterable[Finding]) -> Iterator[Cause]:
    return (_MEMORY[kind] for kind in dict.fromkeys(f.kind for f in findings) if kind in _MEMORY)
