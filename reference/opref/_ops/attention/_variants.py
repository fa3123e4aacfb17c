"""Each library's reading of attention, as a variant of a formula that takes one."""

import functools
import math
from collections.abc import Callable
from typing import Any

from opref._ops.attention._softmax import Reading
from opref.declare import Variant

_OF_ANY_FORM = {
    "empty_lse_zero": (
        "A row that sees no key has an lse of 0, as in PyTorch's CPU kernel.",
        Reading(empty_lse=0.0),
    ),
    "empty_lse_inf": (
        "A row that sees no key has an lse of +inf, as in FlashAttention 2.",
        Reading(empty_lse=math.inf),
    ),
    "lse_base2": ("The lse is a logarithm to the base 2, as in FlashInfer.", Reading(log_base=2)),
    "approximate_tanh": (
        "The tanh of the cap has the precision of float16. FlashAttention's is approximate.",
        Reading(rough_tanh=True),
    ),
}
_OF_WINDOWS = {
    "window_bottom_right": (
        "Without causal, a window is still aligned at the last key, as in FlashAttention.",
        Reading(window_at_end=True),
    ),
}
ROUNDED_SCORES = (
    "The scores are rounded to the dtype of q, as in ONNX Runtime and in eager PyTorch.",
    Reading(narrow_scores=True),
)
_OF_MASKS = {
    "rounded_scores": ROUNDED_SCORES,
    "empty_is_mean": (
        "A row that sees no key gives the mean of all values, as in JAX.",
        Reading(empty_is_mean=True),
    ),
    "true_hides": ("True in a bool mask hides the key, as in CANN.", Reading(true_hides=True)),
    "bias_before_scale": (
        "An additive mask is scaled with the scores, as CANN's pse is.",
        Reading(bias_before_scale=True),
    ),
    "softcap_after_mask": (
        "The cap follows the mask and so gives hidden keys a weight, as it once did in ONNX.",
        Reading(cap_after_mask=True),
    ),
}


def variants_of(
    formula: Callable[..., Any], *, windows: bool = False, masks: bool = False
) -> tuple[Variant, ...]:
    """`formula` takes a `Reading`, and then what the contract's function does."""
    readings = _OF_ANY_FORM | (_OF_WINDOWS if windows else {}) | (_OF_MASKS if masks else {})
    return tuple(
        Variant(name, doc, functools.partial(formula, reading))
        for name, (doc, reading) in readings.items()
    )
