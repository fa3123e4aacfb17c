"""Finds the combination of dtypes that a row means, where it leaves some unsaid."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from opconform._casefiles.row import Problem
from opconform._model.result import Status
from opref import Operator
from opref.dtypes import ASCEND_DTYPES, COMPLEXES, QUANTISED, is_float
from opref.spec import Signature

Dtypes: TypeAlias = tuple[str | None, ...]  # one per declared parameter; None is any


@functools.lru_cache(4096)
def choose(
    op: Operator, inputs: Dtypes, outputs: Dtypes, shared: bool, attrs: tuple[tuple[str, Any], ...]
) -> Signature:
    """The signature that fits the dtypes which a row gives, or else a `Problem`.

    `shared` says that one entry stood for all inputs. `attrs` are the given `selectors`.
    """
    # A library may take these where the contract does not, so such a row is no mistake.
    named = (*inputs, *outputs, *(value for _, value in attrs))
    is_rare = any(dtype in named for dtype in (*COMPLEXES, *QUANTISED, *ASCEND_DTYPES))
    status = Status.UNSUPPORTED if is_rare else Status.INVALID
    pool = [s for s in op.signatures if all(s.attrs.get(k, v) == v for k, v in attrs)]
    fitting = _fitting(op, pool, inputs, shared)
    if not fitting:
        seen = ", ".join(dtype or "None" for dtype in inputs)
        detail = "".join(f" with {name}={value}" for name, value in attrs)
        raise Problem(
            f"{op.name} does not take the dtypes ({seen}){detail}", "input_dtypes", status
        )
    defaults = {a.name: a.coerce(a.default) for a in op.attrs if a.default is not None}
    settings = defaults | dict(attrs)
    fitting.sort(key=lambda s: any(settings.get(k) != v for k, v in s.attrs.items()))
    for signature in fitting:
        if _matches(signature.outputs, outputs):
            return signature
    right, wrong = ", ".join(fitting[0].outputs), ", ".join(filter(None, outputs))
    raise Problem(
        f"{op.name} gives ({right}) for these inputs, not ({wrong})", "output_dtypes", status
    )


@functools.lru_cache(512)
def selectors(op: Operator) -> frozenset[str]:
    """The attributes that take part in choosing a signature."""
    return frozenset(name for signature in op.signatures for name in signature.attrs)


def _fitting(op: Operator, pool: list[Signature], given: Dtypes, shared: bool) -> list[Signature]:
    # Real rows declare an axis as a float, or let the data's dtype stand for it.
    loose = [
        None if part.const and is_float(dtype or "") else dtype
        for part, dtype in zip(op.inputs, given, strict=True)
    ]
    for wanted in (given, loose):
        if found := [s for s in pool if _matches(s.inputs, wanted)]:
            return found
    if not shared:
        return []
    main = main_input(op)
    found = [s for s in pool if s.inputs[main] == given[main]]
    return sorted(found, key=lambda s: -s.inputs.count(s.inputs[main]))


def main_input(op: Operator) -> int:
    """The first input whose dtype varies: the data, and not a mask or an axis before it."""
    for i, part in enumerate(op.inputs):
        if not part.const and len({s.inputs[i] for s in op.signatures}) > 1:
            return i
    return 0


def _matches(dtypes: Sequence[str], wanted: Sequence[str | None]) -> bool:
    return all(want in (None, dtype) for dtype, want in zip(dtypes, wanted, strict=True))
