"""Drafts the traits of a profile, from the surveys of the failures."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from opconform._expectations.drafting.budgets import budgets, may_admit
from opconform._expectations.drafting.entry import Witness
from opconform._expectations.drafting.failures import OperatorResults
from opconform._expectations.drafting.toml_text import one_or_all
from opconform._model.dtype_names import NAMES
from opconform._model.profile.declared import SIXTEEN_BITS, WITHIN_THE_BOUND
from opconform._model.profile.failures import Budget
from opconform._model.profile.symptoms import NUMBER
from opconform._model.severity import Severity
from opconform._model.survey import FLUSH, NARROW, NEG_ZERO, SLIGHT, VARIANT, Group
from opref.dtypes import DTYPES

# A trait that so many operators show is the backend's, and others may show it on other data.
_WIDESPREAD = 3
_SIXTEEN_BIT_ERROR = 1 / 16


def shown(ops: Sequence[OperatorResults]) -> dict[str, set[str]]:
    """For each operator, the traits that it may be said to have. A variant is one operator's."""
    own = {op.name: _own(op) for op in ops}
    seen, everywhere = set().union(*own.values()), _widespread(ops)
    shared = {trait for trait in seen if trait.startswith(everywhere)}
    return {op.name: own[op.name] | (shared | _hinted(op, seen)) - _ruled_out(op) for op in ops}


def is_cured(group: Group, traits: Collection[str]) -> bool:
    return any(set(cure) <= set(traits) for cure in group.cures)


def declare(ops: Sequence[OperatorResults], profile: dict[str, Any]) -> None:
    """Add to the profile, and take the elements that it now admits out of the failures."""
    users: dict[str, list[str]] = defaultdict(list)
    allowed, everywhere = shown(ops), _widespread(ops)
    for op in ops:
        groups = [group for _, group in op.groups()]
        needed = _fewest(allowed[op.name], groups)
        op.drop([group for group in groups if is_cured(group, needed)])
        for trait in needed:
            users[trait].append(op.name)
    _add_flushing(profile, users, everywhere=FLUSH in everywhere)
    _add_own_dtype(profile, users.get(NARROW, []), everywhere=NARROW in everywhere)
    variants = [
        # The results do not say whether the cases that pass would pass under the variant too.
        {"op": one_or_all(names), "name": trait.removeprefix(VARIANT), "or_contract": True}
        for trait, names in users.items()
        if trait.startswith(VARIANT)
    ]
    profile["variant"] = [*profile.get("variant", ()), *variants]
    earlier = profile.get("approximate", ())
    taken = {name for entry in earlier for name in _listed(entry["op"])}
    measured = (entry for op in ops if op.name not in taken for entry in budgets(op))
    profile["approximate"] = [*earlier, *_joined(measured)]
    _add_signs_of_zero(profile, ops)
    for op in ops:
        _drop_bias(op, profile)


def declare_atomic_sums(ops: Sequence[OperatorResults], profile: dict[str, Any]) -> None:
    """For the operators whose results differ between runs, but never leave the bound."""
    names = []
    for op in ops:
        unsteady = [each for each in op.failures if "nondeterministic" in each.kinds]
        findings = (finding for each in unsteady for finding in each.result.findings)
        details = [finding.detail for finding in findings if finding.kind == "nondeterministic"]
        if details and all(detail == WITHIN_THE_BOUND for detail in details):
            names.append(op.name)
            for failure in unsteady:
                failure.kinds -= {"nondeterministic", "value"}
    if names and (earlier := profile.get("atomic_sums")) is not True:
        profile["atomic_sums"] = sorted({*_listed(earlier), *names})


def may_pass(witness: Witness, op: str, profile: Mapping[str, Any]) -> bool:
    """Whether the drafted profile may admit all the elements, though they belong to a defect."""
    flushes, narrow = profile.get("flushes_subnormals"), profile.get("arithmetic_in_own_dtype")
    traits = {VARIANT + each["name"] for each in profile["variant"] if _covers(each, op)}
    if narrow and _covers(narrow, op):
        traits.add(NARROW)
    if flushes and _covers(flushes, op):
        dtypes = flushes.get("dtype", True) if isinstance(flushes, dict) else flushes
        traits |= {FLUSH + name for name in (DTYPES if dtypes is True else _listed(dtypes))}
    given = [
        Budget(absolute=each.get("absolute", 0), relative=each.get("relative", 0))
        for each in profile["approximate"]
        if _covers(each, op) and witness.dtype in _listed(each.get("dtype", witness.dtype))
    ]
    return bool(witness.groups) and all(
        is_cured(group, traits) or any(may_admit(budget, group) for budget in given)
        for group in witness.groups
    )


def _covers(scope: Any, op: str) -> bool:
    return not isinstance(scope, dict) or op in _listed(scope.get("op", op))


def _widespread(ops: Sequence[OperatorResults]) -> tuple[str, ...]:
    """Which of `NARROW` and `FLUSH` enough operators both show and need."""
    needs = [_fewest(_own(op), [group for _, group in op.groups()]) for op in ops]
    return tuple(
        kind
        for kind in (NARROW, FLUSH)
        if sum(any(trait.startswith(kind) for trait in each) for each in needs) >= _WIDESPREAD
    )


def _own(op: OperatorResults) -> set[str]:
    traits = _evident(op) - _ruled_out(op)
    return {x for x in traits if not (x.startswith(VARIANT) and _fits_by_chance(op, x, traits))}


def _hinted(op: OperatorResults, seen: set[str]) -> set[str]:
    """Those of another operator's traits that explain errors which a budget would explain worse.

    Both also admit some errors of a float32 approximation, but that shows in float32 too.
    """
    cures = (cure for _, x in op.groups() if x.severity == Severity.EDGE for cure in x.cures)
    found = {trait for cure in cures for trait in cure if trait.startswith(FLUSH)} & seen
    others = found | _own(op)
    slight = [x for _, x in op.groups() if x.symptom == SLIGHT and not is_cured(x, others)]
    controlled = any(result.dtype == "float32" for result in op.executed)
    if slight and controlled and all(is_cured(x, {NARROW, *others}) for x in slight):
        found |= {NARROW} & seen
    return found


def _fits_by_chance(op: OperatorResults, variant: str, traits: set[str]) -> bool:
    """A variant that only rounds otherwise admits a few of the errors of any approximation."""
    lead: Counter[str | None] = Counter()
    for failure, group in op.groups():
        cures = [cure for cure in group.cures if set(cure) <= traits]
        if any(variant in cure for cure in cures):
            if group.symptom != SLIGHT:
                return False
            lead[failure.result.dtype] += group.count
        elif group.symptom == SLIGHT and not cures:
            lead[failure.result.dtype] -= group.count
    return all(count <= 0 for count in lead.values())


def _evident(op: OperatorResults) -> set[str]:
    """A failure that a defect accounts for is no evidence of a trait."""
    surveys = (failure.survey for failure in op.failures if failure.survey and failure.groups)
    return {trait for survey in surveys for trait in survey.evident}


def _ruled_out(op: OperatorResults) -> set[str]:
    """A constant that is 1% off passes for 16-bit arithmetic, but is as far off in float32."""
    as_far_off = any(
        failure.result.dtype == "float32"
        and (group.symptom, group.severity, group.cures) == (NUMBER, Severity.WRONG, [])
        and group.share is not None
        and group.share < _SIXTEEN_BIT_ERROR
        and 2 * group.count > (failure.result.elements or 0) > 32
        for failure in op.failures
        for group in (failure.survey.groups if failure.survey else ())
    )
    return {NARROW} if as_far_off else set()


def _fewest(traits: Collection[str], groups: Sequence[Group]) -> list[str]:
    """Those that admit as much as all do. The one that loosens most is the first to go."""
    cured = [group for group in groups if is_cured(group, traits)]
    kept = sorted(traits, key=lambda trait: (trait != NARROW, trait.startswith(FLUSH), trait))
    for trait in list(kept):
        others = [each for each in kept if each != trait]
        if all(is_cured(group, others) for group in cured):
            kept = others
    return kept


def _add_flushing(
    profile: dict[str, Any], users: Mapping[str, list[str]], *, everywhere: bool
) -> None:
    flushing = {t.removeprefix(FLUSH): ops for t, ops in users.items() if t.startswith(FLUSH)}
    if not flushing or (earlier := profile.get("flushes_subnormals") or []) is True:
        return
    scope = earlier if isinstance(earlier, dict) else {"dtype": earlier}
    names = sorted({*_listed(scope.get("op"))}.union(*flushing.values()))
    listed = scope.get("dtype", True)
    dtypes = listed if listed is True else sorted({*_listed(listed), *flushing})
    everywhere = everywhere or bool(earlier and "op" not in scope)
    profile["flushes_subnormals"] = (
        dtypes if everywhere else {"op": one_or_all(names), "dtype": dtypes}
    )


def _add_own_dtype(profile: dict[str, Any], ops: Sequence[str], *, everywhere: bool) -> None:
    if ops and (earlier := profile.get("arithmetic_in_own_dtype") or {}) is not True:
        names = sorted({*_listed(earlier.get("op")), *ops})
        everywhere = everywhere or bool(earlier and "op" not in earlier)
        profile["arithmetic_in_own_dtype"] = True if everywhere else {"op": one_or_all(names)}


def _add_signs_of_zero(profile: dict[str, Any], ops: Sequence[OperatorResults]) -> None:
    names = []
    for op in ops:
        if zeros := [group for _, group in op.groups() if group.symptom == NEG_ZERO]:
            op.drop(zeros)
            names.append(op.name)
    if names:
        item = (
            NEG_ZERO if len(names) >= _WIDESPREAD else {"what": NEG_ZERO, "op": one_or_all(names)}
        )
        profile["tolerate"] = [*_listed(profile.get("tolerate")), item]


def _drop_bias(op: OperatorResults, profile: Mapping[str, Any]) -> None:
    """It is not checked under an approximation, or under 16-bit arithmetic."""
    own = profile.get("arithmetic_in_own_dtype")
    scopes = [*profile["approximate"], *([{} if own is True else own] if own else [])]
    for scope in scopes:
        if op.name in _listed(scope.get("op", op.name)):
            dtypes = [NAMES.get(name, name) for name in _listed(scope.get("dtype"))] or SIXTEEN_BITS
            for failure in op.failures:
                if failure.result.dtype in dtypes:
                    failure.kinds -= {"bias"}


def _joined(entries: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Operators with one budget share an entry."""
    alike: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for entry in entries:
        alike[repr(entry | {"op": None})].append(entry)
    return [same[0] | {"op": one_or_all([each["op"] for each in same])} for same in alike.values()]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
