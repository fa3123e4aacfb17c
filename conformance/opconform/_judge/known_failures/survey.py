"""In a worker: tries on a failure each trait that a profile could declare.

It evaluates the reference again, and never calls the backend.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opconform._checks.own_dtype import can_narrow
from opconform._checks.pieces import Piece, pieces
from opconform._checks.place import Place
from opconform._checks.profiled import under_profile
from opconform._checks.symptoms import WrongElements
from opconform._checks.values import SelfJudging
from opconform._judge.evidence import Evidence
from opconform._judge.known_failures.filtering import call_and_inputs
from opconform._judge.known_failures.groups import Traits, groups
from opconform._model.case import Case
from opconform._model.profile.declared import SIXTEEN_BITS, Choice, Profile
from opconform._model.profile.scope import Scope
from opconform._model.settings import Settings
from opconform._model.severity import Severity, rank
from opconform._model.sources import Values
from opconform._model.survey import FLUSH, NARROW, VARIANT, Group, Survey
from opconform._probes.pool_sources import BitPatterns, Cycle
from opref import Operator
from opref.bounds import rejected
from opref.dtypes import Array, dtype_name, finfo, is_float, widen

_MOST_PIECES = 4
_MOST_TRIALS = 16
# Nothing but flushing applies to a larger product or reduction, whose reference is dear.
_MOST_TO_FLUSH = 1 << 16
_UNSTEADY = frozenset({"dirty-read", "nondeterministic"})
_ORDINARY_RESULT = 2.0**-4
_FEWEST_OFF, _OFTEN = 3, 1 / 32
_TINY_RESULT = 1e-4


def survey(case: Case, op: Operator, evidence: Evidence, settings: Settings) -> Survey | None:
    """`op` is as declared, with no profile. None if there is nothing to say of the failure."""
    kinds = {finding.kind for finding in evidence.findings}
    if "rejected" in kinds:
        empty = any(not each.size and not each.fixed for each in case.tensors)
        return Survey(empty=True) if empty else None
    conditions = case.conditions
    own_rule = settings.compare != "bound" or any(each.standard for each in conditions.tolerances)
    own_rule = own_rule or bool(conditions.goldens or op.random or isinstance(op, SelfJudging))
    # A large case keeps no masks of what was never written.
    masked = evidence.estimates or "unwritten" not in kinds
    if "value" not in kinds or kinds & _UNSTEADY or own_rule or not masked:
        return None
    profile = case.options.profile or Profile()
    found: list[Group] = []
    evident: dict[str, None] = {}
    try:
        with np.errstate(all="ignore"):
            failing = _failing_pieces(case, under_profile(op, profile), evidence, settings)
            for piece, outputs in itertools.islice(failing, _MOST_PIECES):
                trials = _TraitTrials(op, profile, piece, outputs)
                found += trials.groups()
                evident |= dict.fromkeys(trials.evident)
    except Exception:  # a plug-in's broken variant must not turn the failure into an error
        return None
    return Survey(found, list(evident), op.elementwise, _is_fixed(case)) if found else None


def _is_fixed(case: Case) -> bool:
    sources = (tensor.source for tensor in case.inputs if tensor)
    return all(isinstance(source, Values | Cycle | BitPatterns) for source in sources)


def _failing_pieces(
    case: Case, op: Operator, evidence: Evidence, settings: Settings
) -> Iterator[tuple[Piece, list[WrongElements]]]:
    call, inputs = call_and_inputs(case, op, evidence, settings.seed)
    outputs = evidence.outputs
    whole = [
        Piece([Place(got.shape) for got in outputs], call, inputs, outputs, evidence.estimates)
    ]
    for piece in whole if evidence.estimates else pieces(op, call, inputs, outputs):
        failing = []
        for i, (estimate, got) in enumerate(zip(piece.estimates, piece.outputs, strict=True)):
            if not estimate.test and (mask := rejected(estimate, got)).any():
                place = piece.places[i]
                failing.append(
                    WrongElements(op, piece.call, piece.inputs, i, estimate, got, mask, place)
                )
        if failing:
            yield piece, failing


class _TraitTrials:
    """Which wrong elements of a piece each trait admits, alone or with others.

    Attributes:
        evident: As in `Survey`.
    """

    def __init__(
        self, op: Operator, profile: Profile, piece: Piece, outputs: Sequence[WrongElements]
    ) -> None:
        self._op, self._profile, self._piece, self._outputs = op, profile, piece, outputs
        self._cures: dict[Traits, list[Array]] = {}
        self._left = [np.ones(np.count_nonzero(wrong.mask), bool) for wrong in outputs]
        self.evident: list[str] = []
        candidates = list(self._traits())
        for trait in candidates:
            self._try((trait,))
        for traits in itertools.islice(self._combinations(candidates), _MOST_TRIALS):
            if any(left.any() for left in self._left):
                self._try(traits)
        self.evident += filter(self._shows, (t[0] for t in self._cures if len(t) == 1))

    def groups(self) -> Iterator[Group]:
        tolerated = [each.symptoms for each in self._profile.known if each.tolerated]
        for i, wrong in enumerate(self._outputs):
            among = np.ones(self._left[i].shape, bool)
            for symptoms in tolerated:
                among &= ~wrong.showing(symptoms)
            yield from groups(wrong, among, {t: masks[i] for t, masks in self._cures.items()})

    def _traits(self) -> Iterator[str]:
        op, call = self._op, self._piece.call
        yield from (VARIANT + variant.name for variant in op.variants)
        dtypes = [spec.dtype for spec in (*call.inputs, *call.outputs) if spec]
        narrow = Profile(own_dtype=Scope((), SIXTEEN_BITS)).narrow_dtype(op.name, dtypes)
        if narrow and can_narrow(op, call, narrow):
            yield NARROW
        inputs = [x for x in self._piece.inputs if x is not None]
        if op.elementwise or all(x.size <= _MOST_TO_FLUSH for x in inputs):
            found = [dtype_name(x.dtype) for x in inputs if _is_subnormal(x, x).any()]
            for wrong in self._outputs:
                if _is_subnormal(_errors(wrong) * 2.0**-8, wrong.output).any():
                    found.append(dtype_name(wrong.output.dtype))
            found += ["float32"] if "bfloat16" in found else []  # whose units compute with it
            yield from (FLUSH + dtype for dtype in dict.fromkeys(found))

    def _combinations(self, candidates: list[str]) -> Iterator[Traits]:
        gravest = min(wrong.ranks.min() for wrong in self._outputs)
        if not self._cures and gravest == rank(Severity.WRONG):
            return  # a plain defect, which is common and should cost little
        if (NARROW,) in self._cures:  # an intermediate may be flushed, though no input or result is
            dtypes = (dtype_name(wrong.output.dtype) for wrong in self._outputs)
            candidates += [FLUSH + dtype for dtype in dtypes if dtype in SIXTEEN_BITS]
        for size in (2, 3):
            for traits in itertools.combinations(dict.fromkeys(candidates), size):
                if sum(trait.startswith(VARIANT) for trait in traits) < 2:
                    yield traits

    def _try(self, traits: Traits) -> None:
        op = under_profile(self._op, _with_traits(self._profile, traits))
        estimates = op.evaluate(self._piece.call, self._piece.inputs)
        masks = [rejected(estimates[wrong.position], wrong.output) for wrong in self._outputs]
        pairs = list(zip(masks, self._outputs, strict=True))
        cured = [~mask[wrong.mask] for mask, wrong in pairs]
        if not any(
            (now & left if len(traits) > 1 else now).any()
            for now, left in zip(cured, self._left, strict=True)
        ):
            return
        self._cures[traits] = cured
        self._left = [left & ~now for now, left in zip(cured, self._left, strict=True)]
        # A variant shows if it leaves no element worse off, or leaves none of the wrong ones.
        harmless = not any(
            (mask & ~wrong.mask & ~np.asarray(wrong.estimate.unspecified)).any()
            for mask, wrong in pairs
        )
        if harmless or all(now.all() for now in cured):
            self.evident += [trait for trait in traits if trait.startswith(VARIANT)]

    def _shows(self, trait: str) -> bool:
        if trait.startswith(VARIANT):
            return False
        shows = _rounds_each_step if trait == NARROW else _flushes
        return any(map(shows, self._outputs, self._cures[trait,], self._left))


def _with_traits(profile: Profile, traits: Traits) -> Profile:
    def named(prefix: str) -> list[str]:
        return [trait.removeprefix(prefix) for trait in traits if trait.startswith(prefix)]

    return replace(
        profile,
        flushes=(*profile.flushes, *named(FLUSH)),
        choices=(*(Choice(Scope(), name) for name in named(VARIANT)), *profile.choices),
        own_dtype=Scope((), SIXTEEN_BITS) if NARROW in traits else profile.own_dtype,
    )


def _rounds_each_step(wrong: WrongElements, cured: Array, left: Array) -> bool:
    """Many ordinary results are off. An error of float32 tips few, or shows at small ones only."""
    ordinary = np.abs(wrong.estimate.value) >= _ORDINARY_RESULT
    fewest = max(_FEWEST_OFF, ordinary.sum() * _OFTEN)
    ordinary = ordinary[wrong.mask] & np.isfinite(_errors(wrong))
    return bool((cured & ordinary).sum() > max(fewest, (left & ordinary).sum()))


def _flushes(wrong: WrongElements, cured: Array, left: Array) -> bool:
    """It hits many of the subnormals, and no absolute error swamps the small normal results."""
    given = np.zeros(wrong.mask.shape, bool)
    for x in wrong.inputs if wrong.op.elementwise else ():
        if x is not None and x.shape == given.shape:
            given |= _is_subnormal(x, x)
    at_stake = given | _is_subnormal(wrong.estimate.value, wrong.output)
    cured = cured & (given | (wrong.output == 0))[wrong.mask]
    sizes = np.abs(wrong.estimate.value[wrong.mask])
    swamped = left & (sizes < _TINY_RESULT) & (_errors(wrong) > sizes / 2)
    return int(cured.sum()) >= max(2, int(at_stake.sum()) / 4) and not swamped.any()


def _errors(wrong: WrongElements) -> Array:
    value, got = wrong.estimate.value[wrong.mask], wrong.output[wrong.mask]
    return np.asarray(np.abs(widen(got).astype(np.result_type(value, np.float64)) - value))


def _is_subnormal(values: Array, like: Array) -> Array:
    """In the dtype of `like`."""
    dtype = dtype_name(like.dtype)
    if not is_float(dtype):
        return np.zeros(values.shape, bool)
    sizes = np.abs(widen(values).astype(np.float64))
    return np.asarray((sizes > 0) & (sizes < float(finfo(dtype).tiny)))
