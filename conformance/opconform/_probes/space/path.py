"""One form of call, and sizes for it that are valid and cheap."""

import contextlib
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from opconform._data import draw, plan
from opconform._data.declared_cases import sample_case
from opconform._model.case import Case
from opconform._probes.space import growth
from opconform._probes.space.sizes import LIMITS
from opref import Operator, Refused
from opref.dimensions import Form, Sizes, is_leading
from opref.dtypes import DTYPES, widen
from opref.spec import Attrs, Input, Sample, Signature

# Costs count the elements of the largest input, or the product of all dimensions if that is more.
CHEAP = 1 << 14  # up to this, a case costs little more than the smallest does
MOST_COST = 72 * LIMITS[-1]  # room for the last limit beside a width of 64
ROOMY = 9 * LIMITS[-1]  # past this, a size is probed on its own, and the rest are at their least
_SLACK = 4.1  # a long dimension has room for two others of 2
# Where to look for a first valid call. Most operators take the first.
_STARTS = (3, 8, 16, 32, 64, 128, 256)
_TRIES = 300
_USUAL_WINDOW = 3
_FEW_TURNS = 256


class CallPath:
    """A form of call, with a solver for its sizes.

    Args:
        sample: Makes the call that has some sizes, or gives None if there is none.
        trusted: The form alone says which sizes are valid, as that of a family does. Otherwise the
            contract is asked, and the reference's need for memory is measured.
    """

    def __init__(
        self, op: Operator, form: Form, sample: Callable[[Sizes], Sample | None], *, trusted: bool
    ) -> None:
        self.op, self.form, self.sample, self.trusted = op, form, sample, trusted
        self.name, self.dimensions = form.name, form.dimensions
        self.windows = [name for name in self.dimensions if self.role(name) == "window"]
        self._signature, self._given = op.signatures[0], form.usual_given(op.attrs)
        # The work does not grow with a table that indices pick from.
        self._powers = {} if trusted else dict.fromkeys(self._picked_from(), 0)
        self._looped, self._most_cost = op.looped, form.most_work or MOST_COST
        self._copes: dict[frozenset[str], bool] = {}  # by the dimensions that are 0
        self._found: dict[object, Sizes | None] = {}

    @cached_property
    def least(self) -> Sizes | None:
        """The smallest sizes that were found to be valid. None if none were."""
        starts = (self._solve({}, {}, dict.fromkeys(self.dimensions, n)) for n in _STARTS)
        if (sizes := next(filter(None, starts), None)) is None:
            return None if self.dimensions else self._solve({}, {}, {})
        for name in self.dimensions:
            rest = {other: sizes[other] for other in self.dimensions if other != name}
            lower = self._solve(rest, {name: 1}, {})
            sizes = lower if lower and lower[name] < sizes[name] else sizes
        if not self.trusted:
            self._powers |= {name: 2 for name in self.dimensions if self._is_quadratic(name, sizes)}
        return sizes

    @cached_property
    def small(self) -> Sizes:
        """Small sizes, which differ so that a kernel cannot confuse two dimensions unseen.

        Windows are all 3, for which kernels have their most used paths.
        """
        assert self.least is not None
        wanted = {name: max(self.least[name], _USUAL_WINDOW) for name in self.windows}
        for name in (name for name in self.dimensions if name not in self.windows):
            size = max(self.least[name], 2)
            wanted[name] = next(n for n in range(size, size + 99) if n not in wanted.values())
        return self._solve({}, {}, wanted) or self.least

    @cached_property
    def usual_windows(self) -> dict[str, int]:
        return {name: self.small[name] for name in self.windows}

    @cached_property
    def folded(self) -> tuple[str, ...]:
        """The dimensions that lengthen what a result accumulates over."""
        if not self.op.reduces:
            return ()
        usual = self._slice_lengths(self.small)
        grown = map(self.grown, self.dimensions)
        pairs = zip(self.dimensions, grown, strict=True)
        return tuple(name for name, sizes in pairs if sizes and self._slice_lengths(sizes) != usual)

    @cached_property
    def tiled(self) -> list[str]:
        """The dimensions that a kernel may cut into tiles. Of a matrix, that is its rows too."""
        inner = [name for name in self.dimensions if self.role(name) in (None, "reduced")]
        rows = [name for name in self.dimensions if self.role(name) == "batch"]
        return inner if len(inner) > 1 else [*rows[-1:], *inner]

    def grown(self, name: str) -> Sizes | None:
        """`small`, with one dimension a step larger."""
        return self._solve({}, {name: self.small[name] + 1}, self.small)

    def role(self, name: str) -> str | None:
        return "batch" if is_leading(name) else self.form.roles.get(name)

    def sizes(
        self,
        wanted: Sizes,
        attrs: Attrs | None = None,
        *,
        exactly: bool = False,
        bare: bool = False,
    ) -> Sizes | None:
        """Valid sizes with those that are wanted, or the next larger, and the rest small.

        With `bare`, the rest are as small as they can be.
        """
        given = {name: x for name, x in (attrs or {}).items() if name in self.form.given}
        key = frozenset(wanted.items()), frozenset(given.items()), exactly, bare
        if key not in self._found:
            fixed = {name: n for name, n in wanted.items() if exactly or not n}
            loose = {name: n for name, n in wanted.items() if name not in fixed}
            self._found[key] = self._cheap(fixed | given, loose, bare=bare)
        return self._found[key]

    def near(self, wanted: Sizes) -> Sizes | None:
        """Valid sizes that are close to those wanted, on either side."""
        wanted = {name: min(n, self.form.largest.get(name, n)) for name, n in wanted.items()}
        return self.sizes(wanted) or self._solve({}, {}, {**self.small, **wanted})

    def largest(self, name: str) -> Sizes | None:
        """The sizes with a dimension as large as is valid and affordable, up to the last limit."""
        most = min(self.form.largest.get(name, LIMITS[-1]), LIMITS[-1])
        return self.form.maximise(name, most, self._given, near=self.least, accepts=self._accepts)

    def cost(self, sizes: Sizes) -> int:
        work = math.prod(max(sizes[n], 1) ** self._powers.get(n, 1) for n in self.dimensions)
        if self.trusted or work > MOST_COST or (sample := self.sample(sizes)) is None:
            return work
        shapes = (s for slot in sample.shapes for s in (slot if isinstance(slot, list) else [slot]))
        return max([work, *(math.prod(shape) for shape in shapes if shape)])

    def case(self, sizes: Sizes, signature: Signature, attrs: Attrs | None = None) -> Case | None:
        """The dense call with ordinary data, or None if it is refused or an output is too dear."""
        if (sample := self.sample(sizes)) is not None:
            with contextlib.suppress(Refused):
                case = sample_case(self.op, self.label(sizes), sample, signature, attrs)
                if self.trusted or all(tensor.size <= MOST_COST for tensor in case.outputs):
                    return case
        return None

    def label(self, sizes: Sizes) -> str:
        words = [f"{name}={sizes[name]}" for name in self.dimensions]
        return ",".join(filter(None, [self.name, *words])) or "fixed"

    def limit(self, part: Input, dtype: str, sizes: Sizes) -> int:
        """That of a structured input's values, as far as its dtype can hold it."""
        assert part.holds
        return min(self.form.evaluate(part.holds.limit, sizes), DTYPES[dtype].limits[1])

    def _picked_from(self) -> list[str]:
        kinds = (part.holds for part in self.op.inputs if part.holds and part.holds.picks)
        return [name for kind in kinds for name in self.form.dimensions_in(kind.limit)]

    def _cheap(self, fixed: Sizes, loose: Sizes, *, bare: bool) -> Sizes | None:
        assert self.least is not None
        wanted = {**fixed, **loose}
        if any(n > self.form.largest.get(name, n) for name, n in wanted.items()):
            return None
        if not bare and self.cost({**self.small, **wanted}) <= CHEAP:
            found = self._solve(fixed, loose, self.small)
            if found and self.cost(found) <= CHEAP:
                return found
        if self.cost({**self.least, **wanted}) > self._most_cost:
            return None
        least = self._solve(fixed, loose, self.least)
        if least is None or bare:
            return least
        budget = max(CHEAP, min(_SLACK * self.cost(least), ROOMY, self._most_cost))
        for near in itertools.islice(self._shrinking(), int(self.cost(least) > CHEAP // 4), None):
            if self.cost({**near, **wanted}) <= budget:
                found = self._solve(fixed, loose, near)
                if found and self.cost(found) <= budget:
                    return found
        return least

    def _shrinking(self) -> Iterator[Sizes]:
        """From `small` down to `least`. A group or a fold of one would test the least."""
        assert self.least is not None
        yield self.small
        sizes = {name: min(self.small[name], max(n, 2)) for name, n in self.least.items()}
        sizes |= self.usual_windows
        last = {"batch": 0, None: 1, "window": 2, "group": 3, "reduced": 4}
        for name in sorted(self.dimensions, key=lambda name: last[self.role(name)]):
            yield dict(sizes)
            sizes[name] = self.least[name]

    def _solve(self, fixed: Sizes, loose: Sizes, near: Sizes) -> Sizes | None:
        return self.form.solve(
            {**self._given, **fixed},
            at_least=loose,
            near=near,
            accepts=None if self.trusted else self._accepts,
            tries=_TRIES,
        )

    def _accepts(self, sizes: Sizes) -> bool:
        if any(sizes.get(name, 0) > most for name, most in self.form.largest.items()):
            return False
        if self._looped and self._turns(sizes) > self._most_turns:
            return False
        case = self.case(sizes, self._signature) if self.cost(sizes) <= self._most_cost else None
        empty = frozenset(name for name in self.dimensions if not sizes[name])
        if case and empty not in self._copes:
            self._copes[empty] = _reference_copes(case, self.op)
        return case is not None and self._copes[empty]

    def _turns(self, sizes: Sizes) -> int:
        return math.prod(max(sizes.get(name, 1), 1) for name in self._looped)

    @cached_property
    def _most_turns(self) -> int:
        """Of a plain reference's loops together, since they may be nested."""
        least = self.form.solve(self._given, near=dict.fromkeys(self.dimensions, 1)) or {}
        longest = max(self.form.largest[name] for name in self._looped)
        return max(4 * longest, 4 * self._turns(least), _FEW_TURNS)

    def _is_quadratic(self, name: str, least: Sizes) -> bool:
        trials: dict[int, Case] = {}
        for size in growth.TRIAL_SIZES:
            sizes = self._solve({}, {name: max(size, max(trials, default=0) + 1)}, least)
            if sizes is None or (case := self.case(sizes, self._signature)) is None:
                return False
            # The cost of another dimension that has to grow along is counted already.
            if any(sizes[n] >= size > least[n] for n in self.dimensions if n != name):
                return False
            trials[sizes[name]] = case
        return growth.is_quadratic(self.op, trials)

    def _slice_lengths(self, sizes: Sizes) -> list[int]:
        case = self.case(sizes, self._signature)
        if case is None or self.op.reduces is None:
            return []
        axes = self.op.reduces(plan(case, self.op))
        pairs = zip(case.inputs.labels, case.inputs, strict=True)
        return [math.prod(t.shape[axis] for axis in axes.get(x, ())) for x, t in pairs if t]


def _reference_copes(case: Case, op: Operator) -> bool:
    """False if an input is empty and the function raises, as a maximum of nothing does.

    `Operator.evaluate` does not call it if the outputs are empty. But a kernel would raise alike.
    """
    if all(tensor.size for tensor in case.tensors):
        return True
    try:
        call, inputs = draw(case, op, 0)
        extra = {"call": call} if "call" in inspect.signature(op.function).parameters else {}
        wide = inputs.like(None if x is None else widen(x) for x in inputs)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            op.function(*wide.nested, **call.attrs, **extra)
    except Exception:
        return False
    return True
