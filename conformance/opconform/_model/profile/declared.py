"""How a backend legitimately differs from the contract."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from opconform._model.call import StatedCall
from opconform._model.finding import Finding
from opconform._model.profile.failures import Budget, FailureDescription
from opconform._model.profile.lacks import Lack
from opconform._model.profile.overhang import Overhang
from opconform._model.profile.scope import Scope
from opref import Operator
from opref.dtypes import DTYPES, is_float

# The detail of an `unsupported` finding that the profile accounts for.
DECLARED = {"declared": "profile"}
# The detail of a `nondeterministic` finding that `atomic_sums` would do away with.
WITHIN_THE_BOUND = {"runs": "within the bound"}
SIXTEEN_BITS = ("float16", "bfloat16")
_MOST_REFUSALS_TOLD = 8


@dataclass(frozen=True)
class Approximation:
    """An error that is allowed on top of the derived bound."""

    scope: Scope
    budget: Budget

    def __str__(self) -> str:
        return f"{self.scope} approximate by {self.budget}"


@dataclass(frozen=True)
class Choice:
    """A variant that the backend follows. With `or_contract`, it need not do so everywhere."""

    scope: Scope
    variant: str
    or_contract: bool = False

    def __str__(self) -> str:
        text = f"variant {self.variant} of {self.scope}"
        return f"{text}, or the contract" if self.or_contract else text


@dataclass(frozen=True)
class Toleration:
    """A mild way of failing that does not fail the run. The description's reason names it."""

    scope: Scope
    description: FailureDescription

    def __str__(self) -> str:
        within = f" in {str(self.scope).removeprefix(' in ')}" if self.scope != Scope() else ""
        return f"tolerates {self.description.reason}{within}"


@dataclass(frozen=True)
class Profile:
    """The `[profile]` of an expectations file. Each case carries a copy that is cut down to it.

    Attributes:
        lacks: Those that apply to this run's chip. In a case's copy, those that it needs.
        own_dtype: Where elementwise arithmetic is done in the tensors' 16-bit dtype.
        known: In a case's copy, the ways in which it is known to fail, and the tolerated ones.
        flushing_ops: Those that `flushes` is about, if not all.
        other_lacks: In a case's copy, the rest for its operator, which its controls must avoid.
        atomic_sums: Where results may differ between runs, each within the bound.
        own_sums: Where sums are kept in that 16-bit dtype, and the other steps too.
        padding: What follows each tensor, and may be read and written.
        reads_past_end: What may only be read there.
        saturates: Where the largest number may stand for an infinity, and zero for NaN.
    """

    lacks: tuple[Lack, ...] = ()
    refuses_empty: Scope | None = None
    flushes: tuple[str, ...] = ()
    approximations: tuple[Approximation, ...] = ()
    choices: tuple[Choice, ...] = ()
    own_dtype: Scope | None = None
    known: tuple[FailureDescription, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    flushing_ops: tuple[str, ...] = ()
    other_lacks: tuple[Lack, ...] = ()
    atomic_sums: Scope | None = None
    own_sums: Scope | None = None
    padding: Overhang | None = None
    reads_past_end: Overhang | None = None
    saturates: Scope | None = None
    note: str = ""

    def traits(self) -> list[str]:
        """In words, for the head of a report."""
        found = [self.note] if self.note else []
        inherited = Counter(lack.inherited_from for lack in self.lacks if lack.inherited_from)
        found += [f"the {count} limits of {name}" for name, count in inherited.items()]
        own = [lack for lack in self.lacks if not lack.inherited_from]
        found += [str(lack) for lack in own if not lack.tried]
        tried = [f"may have {lack}" for lack in own if lack.tried]
        found += tried if len(tried) <= _MOST_REFUSALS_TOLD else [f"{len(tried)} kinds of refusal"]
        if self.padding:
            found.append(f"padding {self.padding}")
        if self.reads_past_end:
            found.append(f"reads past the end {self.reads_past_end}")
        if scope := self.saturates:
            found.append(f"saturates {', '.join(scope.dtypes)}{_within(Scope(scope.ops))}")
        if self.refuses_empty:
            found.append(f"refuses empty tensors{_within(self.refuses_empty)}")
        if self.atomic_sums:
            found.append(f"atomic sums{_within(self.atomic_sums)}")
        if self.own_sums:
            found.append(f"sums in the tensors' own 16 bits{_within(self.own_sums)}")
        if self.flushes:
            within = _within(Scope(self.flushing_ops))
            found.append(f"flushes subnormals of {', '.join(self.flushes)}{within}")
        if scope := self.own_dtype:
            within = f" for {replace(scope, dtypes=())}" if scope.ops else ""
            found.append(f"arithmetic in the tensors' own {' or '.join(scope.dtypes)}{within}")
        return [*found, *map(str, (*self.approximations, *self.choices, *self.tolerations))]

    def variants_of(self, op_name: str, dtype: str) -> list[str | None]:
        """The readings whose results pass, with None for the contract. Failures quote the first."""
        chosen = [each for each in self.choices if each.scope.covers(op_name, dtype)]
        strict = next((each.variant for each in chosen if not each.or_contract), None)
        return [strict, *(each.variant for each in chosen if each.or_contract)]

    def declares_operator(self, op_name: str) -> bool:
        """Whether the backend is said to lack the whole operator."""
        return any(lack.whole and lack.scope.covers(op_name) for lack in self.lacks)

    def sums_narrowly(self, op_name: str) -> bool:
        return bool(self.own_sums and self.own_sums.covers(op_name))

    def padding_after(self, op_name: str, size: int) -> int:
        """How many bytes may be written after a storage of `size` bytes."""
        return self.padding.bytes_after(op_name, size) if self.padding else 0

    def readable_after(self, op_name: str, size: int) -> int:
        read = self.reads_past_end.bytes_after(op_name, size) if self.reads_past_end else 0
        return max(read, self.padding_after(op_name, size))

    def foresees_lack(self, op_name: str, reason: str) -> bool:
        """Whether the backend was expected to decline any call of the operator in these words."""
        return any(
            lack.scope.covers(op_name) and replace(lack, messages=None).whole
            for lack in self.lacks
            if lack.messages and reason in lack.messages
        )

    def for_case(
        self,
        case_id: str,
        call: StatedCall,
        op: Operator | None,
        known: tuple[FailureDescription, ...],
    ) -> Self:
        """What a worker must know of the profile to judge one case."""
        needed = tuple(lack for lack in self.lacks if lack.needed_by(case_id, call, op))
        dtype = call.tensors[0].dtype
        mild = (each.description for each in self.tolerations if each.scope.covers(call.op, dtype))
        flushes = self.flushes if Scope(self.flushing_ops).covers(call.op) else ()
        rest = (lack for lack in self.lacks if not (lack.tried and lack in needed))
        others = tuple(x for x in rest if not x.messages and x.scope.covers(call.op))
        return replace(
            self,
            lacks=needed,
            other_lacks=others,
            known=(*known, *mild),
            tolerations=(),
            flushes=flushes,
        )

    def rules_out(self, case_id: str, call: StatedCall, op: Operator) -> bool:
        """In a worker: whether the backend must not be given a control's call."""
        return any(lack.needed_by(case_id, call, op) for lack in self.other_lacks)

    def approximates(self, call: StatedCall) -> bool:
        dtype = call.tensors[0].dtype
        if self.narrow_dtype(call.op, (tensor.dtype for tensor in call.tensors)):
            return True  # a constant that is rounded to 16 bits errs to one side throughout
        return any(each.scope.covers(call.op, dtype) for each in self.approximations)

    def narrow_dtype(self, op_name: str, dtypes: Iterable[str]) -> str | None:
        """The 16-bit dtype, if any, in which a call with tensors of `dtypes` computes."""
        first = next((dtype for dtype in dtypes if is_float(dtype) and DTYPES[dtype].bits > 8), "")
        if first in SIXTEEN_BITS and self.sums_narrowly(op_name):
            return first
        return first if self.own_dtype and self.own_dtype.covers(op_name, first) else None

    def foresees(self, call: StatedCall, reason: str) -> bool:
        """In a worker: whether the backend was expected to decline the case in these words."""
        worded = any(reason in x.messages if x.messages else x.tried for x in self.lacks)
        return worded or self._may_refuse(call)

    def excuse(self, call: StatedCall, findings: Collection[Finding]) -> str | None:
        """In a worker: the words for it, if all that went wrong is a declared refusal."""
        if {finding.kind for finding in findings} != {"rejected"}:
            return None
        if self._may_refuse(call):
            return "the backend refuses empty tensors, as its profile says"
        for lack in self.lacks:
            worded = not lack.messages or all(each.message in lack.messages for each in findings)
            if lack.tried and worded:
                what = "no kernel for this operator" if lack.whole else lack
                return f"the backend has {what}, as its profile says"
        return None

    def _may_refuse(self, call: StatedCall) -> bool:
        return (
            self.refuses_empty is not None
            and self.refuses_empty.covers(call.op)
            and any(not tensor.size and not tensor.fixed for tensor in call.tensors)
        )


def _within(scope: Scope) -> str:
    return f" in {scope}" if scope.ops else ""
