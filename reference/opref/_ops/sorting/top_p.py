"""The filter that a language model's sampler applies to its logits."""

import numpy as np

from opref._families.observed import observed
from opref._ops.sorting._order import stable_order
from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Input,
    Lengths,
    Output,
    Trait,
    operator,
    signatures,
)
from opref.dtypes import widen


def _with_ties(ranked: Array, count: Array) -> Array:
    """How many of each row are no smaller than the last of its first `count`."""
    last = np.take_along_axis(ranked, count - 1, -1)
    return np.asarray(np.maximum((ranked >= last).sum(-1, keepdims=True), count))


def _nucleus(ranked: Array, count: Array, p: Array, renormalise: bool) -> tuple[Array, ...]:
    """The fewest tokens that a kernel may keep, the exact number, and the most."""
    z = ranked - ranked[:, :1]
    e = np.where((np.arange(z.shape[-1]) < count) | (not renormalise), np.exp(z), 0)
    mass = e / e.sum(-1, keepdims=True)
    before = np.cumulative_sum(mass[:, :-1], axis=-1, include_initial=True)
    spread = np.where(e > 0, -z * mass, 0).sum(-1, keepdims=True)
    terms = np.count_nonzero(e, -1, keepdims=True)
    slack = (3 * terms * precision().adding + 24 + 6 * spread) * precision().u
    fewest, exact, most = (
        np.clip((before < limit).sum(-1, keepdims=True), 1, count)
        for limit in (p - slack, p, p + slack)
    )
    return fewest, np.where(p >= 1, count, exact), most


@operator(
    Input("logits", domain=(-8, 8)),
    Input("k", "How many to keep at most.", optional=True, holds=Lengths(most="V", least=1)),
    Input("p", "The probability to keep.", optional=True, domain=(0, 1)),
    outputs=[Output("y", "The logits that are kept, and -inf for the others.")],
    signatures=(
        *signatures("T I float32 -> T", T=FLOATS, I=("int32", "int64")),
        *signatures("T int32 T -> T", T=FLOATS[1:]),
    ),
    shapes="B V, B, B -> B V",
    roles={"B": "batch", "V": "reduced"},
    family="sorting",
    attrs=(
        Attr(
            "keep_ties", "bool", False, "Keep all that equal the k-th, as CANN and FlashInfer do."
        ),
        Attr(
            "renormalise",
            "bool",
            True,
            "The probabilities are those among the k largest. FlashInfer's joint order takes those "
            "of the whole row.",
        ),
    ),
    formula=(
        "For each row: z = the k greatest logits, the greatest first\n"
        "q = exp(z) / sum(exp(z)) if renormalise, else exp(z) / sum(exp(logits))\n"
        "y = logits for the first of z and each z[i] with sum(q[j] for j < i) < p, else -inf"
    ),
    bound=(
        "Kept logits are copied. Of equal logits, any may be the ones kept, and with keep_ties "
        "all. A token may go either way if the probability before it is within "
        "(3 * K + 24 + 6 * sum(q * (max(z) - z))) * u of p, where K is the number of terms in the "
        "softmax. A row is unspecified if it holds NaN, or if p is NaN or meets a logit of +inf."
    ),
    boundaries={"p": (0, 1)},
    example=Example(([[1, 3, 2, 0]], [3], [0.8])),
    joint=True,
    sums_apart=True,
    traits=(Trait.EXPONENTIAL,),
)
def top_k_top_p_filter(
    logits: Array,
    k: Array | None,
    p: Array | None,
    *,
    keep_ties: bool,
    renormalise: bool,
    call: Call,
) -> Estimate:
    """Keep the k largest logits of each row, and of those the fewest that hold the probability p.

    At least one is always kept, even if p is 0. An absent k or p filters nothing, and nor does a k
    that is not from 1 to the length of the row.
    """
    rows, length = logits.shape
    order = stable_order(logits, descending=True)
    ranked = np.take_along_axis(logits, order, -1)
    count = np.full((rows, 1), length) if k is None else k[:, None].astype(np.int64)
    count = np.where((count < 1) | (count > length), length, count)
    count = _with_ties(ranked, count) if keep_ties else count
    fewest, exact, most, unsure = count, count, count, np.isnan(ranked[:, :1])
    if p is not None:
        fewest, exact, most = _nucleus(ranked, count, p[:, None], renormalise)
        most = _with_ties(ranked, most) if keep_ties else most
        unsure |= np.isnan(p[:, None]) | (ranked[:, :1] == np.inf)
    kept = np.empty(logits.shape, bool)
    np.put_along_axis(kept, order, np.arange(length) < exact, -1)
    if (got := observed(call, 0)) is not None:
        own = widen(got) != -np.inf
        lowest = logits.min(-1, keepdims=True, where=own, initial=np.inf)
        # A logit of -inf looks the same whether it is kept or not.
        fewest = np.minimum(fewest, (logits > -np.inf).sum(-1, keepdims=True))
        size = own.sum(-1, keepdims=True)
        fits = (fewest <= size) & (size <= most)
        kept = np.where(fits & (own | (logits <= lowest)).all(-1, keepdims=True), own, kept)
    return Estimate(np.where(kept, logits, -np.inf), unspecified=unsure)
