"""What a contract admits from a kernel that rounds every step to its tensors' 16-bit dtype."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opref import Operator
from opref.bounds import Estimate, compute_type, computing_in
from opref.dtypes import Array, finfo, is_float, round_to, widen
from opref.spec import Call


def can_narrow(op: Operator, call: Call, dtype: str) -> bool:
    """Whether the bound of this call still says something when its steps round to `dtype`."""
    if op.derived:
        return True
    # A wider result shows that the inputs were promoted. And a bound that counts K additions
    # like any other step would admit anything from a few hundred terms on.
    has_result = any(spec.dtype == dtype for spec in call.outputs)
    return has_result and not op.random and (op.sums_apart or not op.accumulates)


def narrow_readings(
    op: Operator,
    call: Call,
    inputs: Sequence[Array | None],
    variant: str | None,
    dtype: str,
    *,
    flushes: bool,
    sums: bool = False,
) -> list[list[Estimate]]:
    """The outputs, for each way in which such a kernel may read the float attributes.

    With `sums`, a plain reference's sums add in `dtype` too.
    """
    adds_narrowly = sums if op.derived else not op.accumulates
    calls = [call]
    if not op.derived and (rounded := _rounded_attrs(call, dtype)):  # a trace rounds them itself
        calls.append(replace(call, attrs={**call.attrs, **rounded}))
    with computing_in(dtype, flushes=flushes, sums=dtype if adds_narrowly else "float32"):
        found = [op.evaluate(each, inputs, variant) for each in calls]
    return [
        [
            _in_usual_units(estimate, spec.dtype, dtype, flushes=flushes)
            for estimate, spec in zip(estimates, call.outputs, strict=True)
        ]
        for estimates in found
    ]


def _rounded_attrs(call: Call, dtype: str) -> dict[str, float]:
    """A number that meets a 16-bit tensor takes its dtype, even where the one step is exact."""
    floats = {name: x for name, x in call.attrs.items() if isinstance(x, float) and np.isfinite(x)}
    rounded = {name: float(widen(round_to(x, dtype))) for name, x in floats.items()}
    return {name: x for name, x in rounded.items() if x != floats[name]}


@np.errstate(all="ignore")
def _in_usual_units(estimate: Estimate, output: str, dtype: str, *, flushes: bool) -> Estimate:
    others = (_in_usual_units(other, output, dtype, flushes=flushes) for other in estimate.others)
    estimate = replace(estimate, others=tuple(others))
    if estimate.error is None or not is_float(output):
        return estimate
    narrow, usual = finfo(dtype), compute_type(output)
    lost = narrow.smallest_normal if flushes else narrow.smallest_subnormal
    return replace(
        estimate,
        error=estimate.error * (float(narrow.eps) / float(compute_type(dtype).eps)),
        underflow=estimate.underflow * (float(lost) / float(usual.smallest_subnormal)),
    )
