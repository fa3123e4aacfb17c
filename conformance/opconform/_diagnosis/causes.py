"""The vocabulary of causes, and which failures belong together."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from opconform._result import Finding, Result

CLASSES = (
    *("strided-in", "strided-out", "mixed-layout", "offset", "stride-0", "neg-stride"),
    *("misaligned", "body-tail", "last-tile", "empty", "rank-edge", "index-32", "unwritten"),
    *("dirty-read", "oob-read", "oob-write", "clobber", "alias", "race", "stale-cache", "fp-env"),
    *("nan-lost", "inf-to-nan", "neg-zero", "subnormal", "boundary", "attr-round", "attr-path"),
    *("tie-index", "reduce-seed", "exp-overflow", "mid-overflow", "cancel", "variance"),
    *("narrow-acc", "narrow-path", "truncate", "half-tie", "div-sign", "div-trap"),
)


@dataclass(frozen=True)
class Cause:
    """`defect` is one of `CLASSES`, or None for an observation that fits no class."""

    defect: str | None
    message: str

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


def from_memory_checks(findings: Iterable[Finding]) -> Iterator[Cause]:
    return (_MEMORY[kind] for kind in dict.fromkeys(f.kind for f in findings) if kind in _MEMORY)


def cause_of(result: Result) -> Cause | None:
    """The first cause that has a class, or else the first."""
    causes = [Cause(f.detail.get("class"), f.message) for f in result.findings if f.kind == "cause"]
    return min(causes, key=lambda cause: cause.defect is None, default=None)


def group_key(result: Result) -> Hashable:
    """Equal for failures with one cause. Without a known class, only one operator's are joined."""
    cause = cause_of(result)
    if cause and cause.defect:
        return cause.defect
    findings = [f for f in result.findings if f.kind != "warning"]
    # These messages are about the call rather than about elements, so equal causes word them alike.
    texts = (f.message for f in findings if f.kind in ("crash", "harness", "variant"))
    return result.status, result.op, findings[0].kind if findings else None, *texts
