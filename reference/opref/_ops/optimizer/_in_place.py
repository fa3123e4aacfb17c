"""What CANN's steps share: tensors of one shape, scalars as tensors, and state updated in place."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from opref._families.derived_bound import DERIVED
from opref._families.general import Declarer, Details
from opref._ops._products import unspecified_where
from opref.declare import FLOATS, Array, Estimate, Input, Output, Signature, elementwise

BOUND = f"{DERIVED} So is one that an infinite hyperparameter reaches."

VAR = Input("var", "The parameter.")
GRAD = Input("grad", "The gradient.")
LR = Input("lr", "The learning rate.", scalar=True, domain=(0.01, 0.5))


def step(
    *inputs: Input, updates: Sequence[str], scalars: str | None = None, **details: Unpack[Details]
) -> Declarer:
    """Declare a step whose tensors share a float dtype. So do its scalars, unless one is given."""
    details.setdefault("bound", BOUND)
    dtypes = [
        Signature(
            tuple(scalars if scalars and p.scalar else t for p in inputs), (t,) * len(updates)
        )
        for t in FLOATS
    ]
    return elementwise(
        *inputs,
        outputs=[Output(name, f"The new {name}.", updates=name) for name in updates],
        dtypes=(),
        signatures=dtypes,
        family="optimizer",
        **details | {"traits": (), "ignored": ("use_locking",)},
    )


def firsts(*scalars: Array) -> list[Array]:
    """The element that counts of each, as an array, so that a derived bound follows it."""
    return [np.asarray(x.flat[0]) for x in scalars]


def open_if_infinite(estimate: Estimate, *rates: Array) -> Estimate:
    """Kernels combine hyperparameters in any order, so an infinite one gives NaN or not."""
    return unspecified_where(np.asarray(np.isinf(rates).any()), estimate)


def adam_moments(m: Any, v: Any, g: Any, betas: Sequence[Any], rests: Sequence[Any]) -> Any:
    """`rests` are 1 - beta, which no kernel multiplies out."""
    return betas[0] * m + rests[0] * g, betas[1] * v + rests[1] * (g * g)


def decayed(var: Any, mean: Any, root: Any, lr: Any, decay: Any, epsilon: Any) -> Any:
    """AdamW's new parameter, from the corrected mean and the root of the corrected variance."""
    return var * (1 - lr * decay) - lr * mean / (root + epsilon)
