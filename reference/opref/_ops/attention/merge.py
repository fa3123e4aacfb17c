"""Joins the results of attention over several parts of the keys."""

import math

import numpy as np

from opref._families.plain import plain
from opref._ops.attention._softmax import softmax
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Input,
    Output,
    Refusal,
    Trait,
    Variant,
    signatures,
)


def _logarithm(base: float) -> float:
    """The default arrives rounded to float32, and stands for e itself.

    A float64 call is also judged under the default as written. That reading is left for a kernel
    that takes the logarithm of the rounded number which it is given.
    """
    return 1.0 if base == float(np.float32(math.e)) else math.log(np.float32(base))


def _merged(o: Array, lse: Array, base: float) -> tuple[Array, Array]:
    nats = _logarithm(base)
    weights, total, empty = softmax(np.moveaxis(lse, 0, -1)[:, :, None] * nats, narrow=False)
    out = (weights @ np.moveaxis(o, 0, -2))[:, :, 0]
    return out, np.where(empty, -np.inf, total / nats)[:, :, 0, 0]


def _inf_is_empty(o: Array, lse: Array, *, base: float) -> tuple[Array, Array]:
    return _merged(o, np.where(lse == np.inf, -np.inf, lse), base)


@plain(
    Input("o", "The output for each part of the keys, [N, T, H, Dv]."),
    Input("lse", "Its log-sum-exp, [N, T, H].", domain=(-4, 4)),
    outputs=[Output("merged", "[T, H, Dv]."), Output("merged_lse", "[T, H].", optional=True)],
    signatures=signatures("T float32 -> T float32", T=FLOATS),
    shapes="N T H D, N T H -> T H D, T H",
    roles={"T": "batch", "H": "batch"},
    largest={"N": 4099, "H": 1025, "D": 4099},
    family="attention",
    traits=(Trait.EXPONENTIAL,),
    attrs=(Attr("base", "float", math.e, "That of the logarithm in lse.", samples=(2.0,)),),
    refusals=(
        Refusal(
            "a base that is not above 1 and finite",
            lambda a: not 1 < a["base"] < math.inf,
            {"base": 1.0},
        ),
    ),
    variants=(
        Variant(
            "inf_is_empty", "An lse of +inf marks an empty part too, as in vLLM.", _inf_is_empty
        ),
    ),
    formula="""\
merged_lse = ln(sum over i of base**lse[i]) / ln(base)
merged = sum over i of base**(lse[i] - merged_lse) * o[i]""",
    example=Example(([[[[1, 2]]], [[[3, 6]]]], [[[0]], [[0]]])),
)
def merge_attention_states(o: Array, lse: Array, *, base: float) -> tuple[Array, Array]:
    """Merge attention over disjoint sets of keys into attention over them all.

    A part with no keys has an lse of -inf, and no weight. If all parts are empty or there are
    none, the result is an empty sum: zeros, and an lse of -inf. FlashInfer's lse has the base 2.
    """
    return _merged(o, lse, base)
