"""Adds up a run's coverage from its header and its results, in memory that does not grow with them.

The terminal, the results file and every report ask here, so shards and resumed runs add up alike.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from opconform._model.call_facts import Blindness, CallFacts, LayoutTrait
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.result import EXECUTED, Result, Status
from opconform._report.coverage.model import (
    Checklist,
    Coverage,
    OpenResults,
    OperatorCoverage,
    SizeRange,
)
from opconform._report.coverage.scope import HEADER_KEY, OperatorScope, scopes_in
from opref.dtypes import DTYPES, FLOATS

NO_CASE, EMPTY, RETURNS = "no case", "empty", "the kernel returns its result"

# What becomes of a case is `_RAN`, or the reason why it did not run.
_RAN = "ran"
_NO_ABILITY = "not possible on this backend"
_MOST_PATTERNS = 3
_DTYPE_ORDER = {name: place for place, name in enumerate(dict.fromkeys((*FLOATS, *DTYPES)))}
# The checks that each blindness defeats, and how to say it.
_BLINDED = {
    Blindness.RETURNED: (("output guards", "unwritten output", "output strides"), RETURNS),
    Blindness.COPIED: (("input guards", "output guards"), "the kernel works on copies"),
    Blindness.APPROXIMATE: (("rounding bias",), "the profile allows an approximation"),
    Blindness.OMITTED: (("some outputs",), "the backend does not give them"),
}
# The checks that one group of probes makes, and what keeps a kind of backend from them.
_OF_A_GROUP = {
    "fence": ("fences", "the backend does not run on the harness's memory"),
    "invalid": ("status codes", "the backend has none"),
}


class CoverageTally:
    def __init__(self, header: Mapping[str, Any], results: Iterable[Result] = ()) -> None:
        self._header = header
        self._operators: dict[str, _OperatorTally] = defaultdict(_OperatorTally)
        self._count = self._unrecorded = self._too_large = 0
        for result in results:
            self.add(result)

    def add(self, result: Result) -> None:
        self._count += 1
        if result.status is Status.SKIPPED:
            self._too_large += any(finding.kind == "too-large" for finding in result.findings)
        if result.call is None and result.status in EXECUTED:
            self._unrecorded += 1
        elif result.op:
            self._operators[result.op].add(result)

    def coverage(self) -> Coverage | None:
        """That of the results so far, or None if the header's release or command records none."""
        if HEADER_KEY not in self._header:
            return None
        scopes, compare = scopes_in(self._header), self._header.get("compare", "bound")
        operators = {
            op: self._operators.get(op, _OperatorTally()).coverage(scopes.get(op), compare)
            for op in sorted(scopes.keys() | self._operators.keys())
        }
        return Coverage(
            str(self._header.get("backend", "")),
            max(self._header.get("cases", 0), self._count),
            sum(operator.judged for operator in operators.values()),
            tuple(self._narrowed()),
            operators,
        )

    def _narrowed(self) -> Iterator[str]:
        header, filters = self._header, self._header.get("filters", {})
        if filters.get("quick"):
            yield "--quick"
        yield from _flags("--dtype", _listed(filters.get("dtype")))
        named = [*(filters.get("case") or ()), *_listed(filters.get("pattern"))]
        yield from _flags("--case", named)
        if filters.get("probes") in ("none", "only"):
            yield f"--probes {filters['probes']}"
        elif header.get("paths") and not (filters.get("probes") or named):
            yield "case files without --probes all"
        if header.get("shard", "1/1") != "1/1":
            yield f"--shard {header['shard']}"
        if header.get("rerun_of"):
            yield "--rerun-failed"
        counts = {
            "skipped as too large": self._too_large,
            "without a result": header.get("cases", 0) - self._count,
            "from a release that recorded no coverage": self._unrecorded,
        }
        if isinstance(left_out := header.get("left_out"), dict):  # by gen-data
            counts |= {f"not exported ({why})": n for why, n in left_out.items() if type(n) is int}
        for what, count in counts.items():
            if count > 0:
                yield f"{count:,} {'case' if count == 1 else 'cases'} {what}"


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else ()


def _flags(flag: str, values: Sequence[object]) -> Iterator[str]:
    if values:
        shown = " ".join(f"{flag} {shlex.quote(str(value))}" for value in values[:_MOST_PATTERNS])
        more = len(values) - _MOST_PATTERNS
        yield f"{shown} and {more:,} more" if more > 0 else shown


def _fate(result: Result) -> str:
    """`_RAN` if the kernel was called and judged, and otherwise why not, in a word or two."""
    if result.status is Status.XFAIL:
        # The run is green, and nobody has seen an output.
        unjudged = any(f.kind in ("rejected", "crash", "timeout") for f in result.findings)
        return "known failure" if unjudged else _RAN
    if result.status in EXECUTED:
        return _RAN
    return result.status.value


def _lacks_ability(result: Result, group: str) -> bool:
    """An optional dtype is declined in the same way, but says nothing of the kind of backend."""
    declared = (finding.detail.get("declared") for finding in result.findings)
    return group in _OF_A_GROUP and "abilities" in declared


class _OperatorTally:
    """Counts the fates of one operator's cases, under each thing that the cases have."""

    def __init__(self) -> None:
        self._fates: Counter[str] = Counter()
        self._dtypes: dict[tuple[str | None, ...], Counter[str]] = defaultdict(Counter)
        self._layouts: dict[str, Counter[str]] = defaultdict(Counter)
        self._output_layouts: dict[str, Counter[str]] = defaultdict(Counter)
        self._groups: dict[str, Counter[str]] = defaultdict(Counter)
        self._dimensions: dict[str, SizeRange] = {}
        self._rank: SizeRange | None = None
        self._elements: SizeRange | None = None
        self._blind: set[Blindness] = set()
        self._open: Counter[str] = Counter()
        self._results: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        fate, call = _fate(result), result.call
        self._fates[fate] += 1
        if call is None:
            return
        if result.file is None and result.id.startswith(PREFIX):
            _, group = locate(result.id)
            self._groups[group][_NO_ABILITY if _lacks_ability(result, group) else fate] += 1
        if call.invalid:
            return
        self._dtypes[call.dtypes][fate] += 1
        for layout in call.layouts:
            self._layouts[layout][fate] += 1
        for layout in call.output_layouts:
            self._output_layouts[layout][fate] += 1
        if fate == _RAN:
            self._add_sizes(call, result.elements or 0)
            self._blind.update(call.blind)
            for count in call.open:
                self._open[count.dtype] += count.open
                self._results[count.dtype] += count.total

    def _add_sizes(self, call: CallFacts, elements: int) -> None:
        self._rank = _widened(self._rank, call.rank)
        self._elements = _widened(self._elements, elements)
        for name, size in call.dimensions:
            self._dimensions[name] = _widened(self._dimensions.get(name), size)

    def coverage(self, declared: OperatorScope | None, compare: str) -> OperatorCoverage:
        scope = declared or OperatorScope()
        signatures = [tuple(signature.split()) for signature in scope.signatures]
        ran = [dtypes for dtypes, fates in self._dtypes.items() if fates[_RAN]]
        groups = self._group_checklist(scope)
        unchecked = self._unchecked(scope, groups, compare, has_contract=declared is not None)
        return OperatorCoverage(
            cases=self._fates.total(),
            judged=self._fates[_RAN],
            dtypes=self._dtype_checklist(scope.parameters, signatures),
            signatures=len(signatures),
            signatures_run=sum(any(_fits(each, s) for each in ran) for s in signatures),
            dimensions=dict(sorted(self._dimensions.items())),
            rank=self._rank,
            elements=self._elements,
            layouts=self._layout_checklist(scope),
            groups=groups,
            inapplicable=scope.inapplicable,
            unchecked=unchecked if self._fates[_RAN] else {},
            inconclusive=self._fates[Status.INCONCLUSIVE],
            open={
                dtype: OpenResults(self._open[dtype], self._results[dtype])
                for dtype in sorted(self._results, key=lambda n: (_DTYPE_ORDER.get(n, 0), n))
            },
        )

    def _dtype_checklist(
        self, parameters: tuple[str, ...], signatures: list[tuple[str, ...]]
    ) -> Checklist:
        """A dtype has run once each parameter that can take it has had it."""
        fates: dict[str, Counter[str]] = defaultdict(Counter)
        wanted: dict[str, set[int]] = defaultdict(set)
        for signature in signatures:
            for position, name in enumerate(signature):
                wanted[name].add(position)
        for dtypes, counts in self._dtypes.items():
            for name in filter(None, set(dtypes)):
                fates[name] += counts
            if counts[_RAN]:
                each = dtypes * len(parameters) if len(dtypes) == 1 else dtypes
                for position, dtype in enumerate(each):
                    wanted.get(dtype or "", set()).discard(position)
        names = sorted(wanted.keys() | fates.keys(), key=lambda n: (_DTYPE_ORDER.get(n, 0), n))
        partly = {
            name: f"never as {', '.join(parameters[i] for i in sorted(wanted[name]))}"
            for name in names
            if wanted[name] and fates[name][_RAN]
        }
        for name in names:  # or an unused input's dtype would look like a kernel that never ran
            if len(wanted[name]) == 1 and not fates[name] and self._fates[_RAN]:
                fates[name][f"{NO_CASE}: only {parameters[min(wanted[name])]} takes it"] += 1
        return self._checklist({name: fates[name] for name in names}, partly)

    def _layout_checklist(self, scope: OperatorScope) -> Checklist:
        # A kernel that returns its result never sees how the output lies.
        returns = Blindness.RETURNED in self._blind
        fates = {}
        for layout in LayoutTrait:
            of_outputs = self._output_layouts.get(layout, Counter())
            if layout is LayoutTrait.IN_PLACE and not (scope.in_place or of_outputs):
                continue
            if returns and of_outputs[_RAN]:
                of_outputs = Counter([RETURNS])
            fates[layout.value] = self._layouts.get(layout, Counter()) + of_outputs
            moved = layout in (LayoutTrait.OFFSET, LayoutTrait.MISALIGNED) and fates[layout][_RAN]
            if moved and Blindness.COPIED in self._blind:
                fates[layout.value] = Counter([_BLINDED[Blindness.COPIED][1]])
        return self._checklist(fates)

    def _group_checklist(self, scope: OperatorScope) -> Checklist:
        names = dict.fromkeys([*scope.groups, *sorted(self._groups)])
        fates = {group: self._groups.get(group, Counter()) for group in names}
        for group, reason in scope.empty.items():
            fates[group] = Counter([f"{EMPTY}: {reason}" if reason else EMPTY])
        return self._checklist(fates)

    def _checklist(
        self, fates: Mapping[str, Counter[str]], partly: Mapping[str, str] | None = None
    ) -> Checklist:
        partly = partly or {}
        # One result stands for all the probes of an operator that the backend has no function for.
        lacking = self._fates.keys() == {Status.UNSUPPORTED}
        otherwise = Status.UNSUPPORTED.value if lacking else NO_CASE
        return Checklist(
            tuple(name for name, counts in fates.items() if counts[_RAN] and name not in partly),
            partly,
            {
                name: max(sorted(counts), key=counts.__getitem__, default=otherwise)
                for name, counts in fates.items()
                if not counts[_RAN]
            },
        )

    def _unchecked(
        self, scope: OperatorScope, groups: Checklist, compare: str, *, has_contract: bool
    ) -> dict[str, str]:
        found: dict[str, str] = {}
        for blindness, (checks, reason) in _BLINDED.items():
            if blindness in self._blind:
                found |= dict.fromkeys(checks, reason)
        for group, (check, lacking) in _OF_A_GROUP.items():
            if groups.not_run.get(group) == _NO_ABILITY:
                found[check] = lacking
            elif group not in groups.ran and group not in scope.inapplicable:
                found[check] = "no probe of them ran"
        if not (has_contract or self._open):  # only a derived bound counts open results
            found["error bound"] = "a golden plug-in has none"
        elif compare != "bound":
            found |= dict.fromkeys(("error bound", "rounding bias"), f"--compare {compare}")
        return found


def _widened(sizes: SizeRange | None, size: int) -> SizeRange:
    if sizes is None:
        return SizeRange(size, size)
    if sizes.low <= size <= sizes.high:
        return sizes
    return SizeRange(min(sizes.low, size), max(sizes.high, size))


def _fits(dtypes: tuple[str | None, ...], signature: tuple[str, ...]) -> bool:
    """Whether a call with these dtypes has this signature. An absent tensor fits any dtype."""
    each = dtypes * len(signature) if len(dtypes) == 1 else dtypes
    return all(own in (None, due) for own, due in zip(each, signature, strict=False))
