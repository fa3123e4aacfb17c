"""How the cases of a known failure fail: the part of a `[[known]]` entry that workers need."""

from collections.abc import Collection
from dataclasses import dataclass, field

from opconform._model.causes import class_of_finding
from opconform._model.finding import Finding
from opconform._model.profile.patterns import Patterns
from opconform._model.profile.symptoms import Symptoms
from opconform._model.severity import worst_of

CRASH_KINDS = ("crash", "timeout")
# The findings that blame a backend. Nothing else can be expected.
KINDS = (
    *("value", "bias", "distribution", "rejected", "not-refused", "wrong-status", "unwritten"),
    *("dirty-read", "out-of-bounds", "out-of-view", "input-modified", "nondeterministic"),
    *("fp-env", *CRASH_KINDS),
)
# The kind of the finding that cites an entry.
EXPECTED = "expected"
# In the detail of such a finding: what it cites is the profile's `tolerate`.
TOLERATES = "tolerates"


@dataclass(frozen=True)
class Budget:
    """An error: so many ULPs, plus an absolute part, plus a share of the result."""

    ulp: float = 0.0
    absolute: float = 0.0
    relative: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.ulp or self.absolute or self.relative)

    def __str__(self) -> str:
        units = ((self.ulp, " ULP"), (self.relative, " of the result"), (self.absolute, ""))
        return " + ".join(f"{size:g}{unit}" for size, unit in units if size)


@dataclass(frozen=True, eq=False)
class FailureDescription:
    """One way of failing. It describes each finding or wrong element that meets all its fields.

    Attributes:
        file, line: Where the entry stands.
        listed: The entry names `kinds` itself, rather than taking all those of a status.
        tolerated: It comes from the profile's `tolerate`, and `reason` is its word there.
    """

    file: str
    line: int
    reason: str
    kinds: tuple[str, ...]
    listed: bool = False
    causes: tuple[str, ...] = ()
    budget: Budget = Budget()
    messages: Patterns | None = None
    symptoms: Symptoms = field(default_factory=Symptoms)
    tolerated: bool = False

    @property
    def specific(self) -> bool:
        """Whether it says more of a failure than its kind."""
        return bool(self.causes or self.budget or self.messages or self.symptoms)

    def describes(
        self, finding: Finding, *, whole: Collection[str], shown: Collection[str], ulp: float | None
    ) -> bool:
        """Whether it describes a finding as a whole, rather than element by element.

        Args:
            whole: The causes that account for all of the finding.
            shown: Those that occur anywhere in the case.
            ulp: The largest error in the case, if it has one.
        """
        kind = finding.kind
        if kind not in self.kinds or (self.messages and finding.message not in self.messages):
            return False
        if (mild := self.symptoms.severities) and worst_of([finding]) not in mild:
            return False
        # Where a cause or a budget has nothing to say of a kind, the entry must name that kind.
        named = self.listed and kind not in ("value", *CRASH_KINDS)
        # The severity of a `value` finding is that of its gravest element, which hides the others.
        if self.symptoms and (kind == "value" or not (named or self.symptoms.only_severities)):
            return False
        own = {*whole, class_of_finding(finding), *(shown if named else ())}
        if self.causes and own.isdisjoint(self.causes):
            return False
        if not self.budget or named:
            return True
        if kind == "bias":  # a lean of at most one step
            return self.budget.ulp >= 1
        wild = finding.detail.get("excess", 0) >= 1e300
        return kind == "value" and not wild and ulp is not None and ulp <= self.budget.ulp

    def cited(self, text: str, **detail: object) -> Finding:
        place = {"file": self.file, "line": self.line, "reason": self.reason}
        return Finding(EXPECTED, f"{self.file}:{self.line} {text}", place | detail)

    def met(self) -> Finding:
        """The finding for a case that fails as described."""
        if self.tolerated:
            return self.cited(f"tolerates {self.reason}", **{TOLERATES: True})
        return self.cited(f"expects it: {self.reason}")

    def missed(self) -> Finding:
        """The finding for a case that fails in another way."""
        said = [", ".join(self.kinds)] if self.listed or not self.specific else []
        if self.causes:
            said.append(f"the cause {' or '.join(self.causes)}")
        if self.messages:
            said.append(f"the message {' or '.join(self.messages.texts)}")
        said += self.symptoms.in_words()
        if self.budget:
            said.append(f"an error of at most {self.budget}")
        return self.cited(f"expects only {' with '.join(said)}")
