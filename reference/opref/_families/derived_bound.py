"""Lets a bundled declaration state its formula alone, and have the bound derived."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opref._streamed import Streamed
from opref.bounds import Estimate
from opref.bounds._precision import is_double, precision
from opref.dtypes import Array

DERIVED = """\
It is derived by carrying each rounding through the formula, with sums and products in any order. A
result is unspecified where a term can overflow float32, where rounding decides the sign of a
denominator or a radicand, or where an infinity meets a factor that may vanish."""


def derived_bound(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of arrays return an `Estimate` for each of its results.

    The formula may not branch in Python on a computed value.
    """

    @functools.wraps(formula)
    def bounded(*args: Any, **keywords: Any) -> Any:
        from opref._propagation.running import Formula  # which listing the operators does not need

        places = [i for i, x in enumerate(args) if isinstance(x, np.ndarray | Streamed)]

        def of_arrays(*arrays: Any) -> Any:
            traced = dict(zip(places, arrays, strict=True))
            return formula(*(traced.get(i, x) for i, x in enumerate(args)), **keywords)

        dtype = "float64" if is_double() else "float32"
        inputs = [np.asarray(args[i], np.float64) for i in places]
        run = Formula(of_arrays).run(inputs, [dtype] * len(inputs), {}, keeps_nan=True)
        found = run.estimates([dtype] * len(run.results))
        if any(args[i].dtype != np.float64 for i in places):
            wide = formula(*args, **keywords)
            found = list(map(_about, found, wide if isinstance(wide, tuple) else [wide]))
        return tuple(found) if len(found) > 1 else found[0]

    return bounded


def _about(estimate: Estimate, value: Array) -> Estimate:
    """The bound about a `longdouble` value. It still admits what float64 lost to underflow."""
    moved = np.nan_to_num(np.abs(value - estimate.value), nan=0, posinf=0) / precision().u
    error = moved if estimate.error is None else np.maximum(estimate.error, moved)
    return replace(estimate, value=np.asarray(value), error=error)
