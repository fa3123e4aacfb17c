"""Judges by a TTK plug-in's own `tolerance`, `pre_compare` and `compare`, or TTK's default."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from opconform._checks.values import wrong_values
from opconform._model.case import Tolerance
from opconform._model.finding import Finding
from opconform._model.user_code import UserCodeError
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import DTYPES, Array, dtype_name, is_float, widen
from opref.spec import Inputs, Outputs

Member = Callable[[str], Any]

# cross_check needs a third implementation on a device of its own, so TTK's default stands in.
_STANDARDS = {
    "mix_tolerance": "mixed",
    "cross_check": "mixed",
    "benchmarkcomparestandard": "mixed",
    "isclose": "close",
    "binary_equal": "binary",
    "bin": "binary",
    **{
        name: name
        for name in ("mixed", "close", "binary", "cosine", "stat_rel_err", "quant", "requant")
    },
}


def standard(member: Member, dtype: str) -> dict[str, Any]:
    """The plug-in's entry for an output dtype, with its `mode`."""
    entry = dict((member("tolerance") or {}).get(dtype, {}))
    name = str(entry.get("standard") or "mix_tolerance").lower()
    if name not in _STANDARDS:
        raise UserCodeError(f"the plug-in names the unknown standard {name!r}")
    record = DTYPES[dtype]
    if name != "quant" and (not is_float(dtype) or record.bits < 8 or record.only_powers):
        return entry | {"mode": "binary"}
    by_codes = dtype == "hifloat8" and _STANDARDS[name] != "binary"
    return entry | {"mode": "requant" if by_codes else _STANDARDS[name]}


def check_standard(member: Member, dtype: str, inputs: Collection[str], compare: str) -> None:
    """Refuse, as TTK does, an entry that would not judge as its author means it to."""
    entry = standard(member, dtype)
    # Being off by one is forgiven in a code, and never in an index or a count.
    if entry["mode"] == "quant" and dtype not in ("int4", "int8", "uint8"):
        raise UserCodeError(f"the standard quant is for 4-bit and 8-bit integers, not for {dtype}")
    if entry["mode"] == "quant" and inputs and not any(map(is_float, inputs)):
        raise UserCodeError("the standard quant is for an operator with a float input")
    mixed = (entry["mode"] if compare == "bound" else compare) == "mixed" and is_float(dtype)
    if mixed and entry.get("threshold") is not None and entry.get("standard") != "cross_check":
        raise UserCodeError(
            f"its tolerance for {dtype} has a threshold, which only the standard stat_rel_err reads"
        )


def judge(
    member: Member,
    guarded: Callable[..., Any],
    op: Operator,
    inputs: Inputs[Array | None],
    estimates: Sequence[Estimate],
    outputs: Outputs[Array],
    mode: str,
    tolerances: Sequence[Tolerance],
) -> Iterator[Finding]:
    count = len(outputs)
    sides = [np.array(x) for x in (*outputs, *(estimate.value for estimate in estimates))]
    if prepare := member("pre_compare"):
        returned = guarded(prepare, *sides)
        sides = [np.asarray(x) for x in (sides if returned is None else returned)]
        outputs = outputs.like(sides[:count])
        estimates = [
            Estimate(widen(golden).reshape(got.shape), unspecified=np.all(old.unspecified).item())
            for got, golden, old in zip(outputs, sides[count:], estimates, strict=True)
        ]
    if mode == "bound" and (own := member("compare")):
        verdicts = guarded(own, *sides)
        verdicts = [verdicts] if isinstance(verdicts, dict) else list(verdicts or ())
        if not verdicts:
            raise UserCodeError("its compare gave no verdict")
        for verdict in verdicts:
            if isinstance(verdict["pass"], str):  # "False" would count as true
                raise UserCodeError(f"its compare gave the text {verdict['pass']!r:.40} as `pass`")
            if not verdict["pass"]:
                said = verdict.get("error_info") or f"precision {verdict.get('precision')}"
                yield Finding("value", f"the plug-in's compare failed it: {said}")
        return
    merged = [
        _merged(
            standard(member, dtype_name(got.dtype)), tolerances[i] if tolerances else Tolerance()
        )
        for i, got in enumerate(outputs)
    ]
    yield from wrong_values(op, inputs, estimates, outputs, mode, merged)


def _merged(entry: dict[str, Any], row: Tolerance) -> Tolerance:
    """The row's values beat the plug-in's, except under `mixed`, which reads none of the row's."""
    values = {
        key: entry.get(key) if getattr(row, key) is None else getattr(row, key)
        for key in ("rtol", "ptol", "atol")
    }
    return Tolerance(**values, standard=entry)
