"""The router of a mixture of experts, its permutations, the loss and the sampler's filter."""

import numpy as np

from model_defects.planted import Defect, Planted
from opconform import Unsupported

F = np.float32
TILE = 256


def widened(x):
    if x.dtype == np.float64:
        raise Unsupported("it computes in float32")
    return x.astype(F)


def softmax(x):
    e = np.exp2((x - x.max(-1, keepdims=True)) * F(1.442695))
    return e * (F(1) / e.sum(-1, keepdims=True))


def pick_in_turns(keys, k, *, guards_nan):
    """As a warp does: the best of the row, which is then hidden, k times over."""
    taken, rows, picks = np.zeros(keys.shape, bool), np.arange(len(keys)), []
    guarded = guards_nan | ~np.isnan(keys).all(-1)
    for _ in range(k):
        # A lane starts from its first expert, and moves on only to a greater key.
        best = np.where(taken | np.isnan(keys), -np.inf, keys).argmax(-1)
        best = np.where(taken[rows, best] & guarded, taken.argmin(-1), best)
        taken[rows, best] = True
        picks.append(best)
    return np.stack(picks, -1)


def pick_by_sorting(keys, k):
    """Ties go to the higher index, and the best comes last."""
    return np.argsort(keys, -1, kind="stable")[:, -k:]


def gate(way):
    def pick(keys, k):
        if way == "sorted":
            return pick_by_sorting(keys, k)
        return pick_in_turns(keys, k, guards_nan=way != "nan-row-repeats-an-expert")

    def kernel(logits, bias, *, out, k, scoring, groups, groups_kept, group_score, **attrs):
        if not logits.size:
            return
        x = widened(logits)
        if scoring == "softmax":
            scores = softmax(x)
        else:
            scores = F(0.5) + F(0.5) * np.tanh(x / 2) if way == "sorted" else 1 / (1 + np.exp(-x))
        keys = biased = scores if bias is None else scores + bias.astype(F)
        if groups > 1:
            runs = keys.reshape(len(x), groups, -1)
            ranks = np.sort(runs, -1)[..., -2 if group_score == "top2" else -1 :].sum(-1)
            kept = np.zeros(ranks.shape, bool)
            np.put_along_axis(kept, pick(ranks, groups_kept), True, -1)
            keys = np.where(kept[..., None], runs, -np.inf).reshape(x.shape)
        indices = pick(keys, k)
        leaks = way == "bias-in-the-weights" and x.shape[1] == 128 and k == 8
        weights = np.take_along_axis(biased if leaks else scores, indices, -1)
        scale = F(attrs["factor"])
        if attrs["renormalise"]:
            scale = scale / (weights.sum(-1, keepdims=True) + F(attrs["epsilon"]))
        out[0][...], out[1][...] = weights * scale, indices

    return kernel


def permute(way):
    def kernel(x, experts, *, out, num_experts, stable, capacity, mapping):
        rows, index, counts = out
        flat, (tokens, k) = experts.ravel(), experts.shape
        pairs = np.arange(flat.size)
        if not stable:  # the order in which threads might reach an atomic counter
            pairs = (
                pairs[::-1] if way == "backward" else np.random.default_rng(0).permutation(pairs)
            )
        counts[...] = np.bincount(flat, minlength=num_experts)
        starts = np.arange(num_experts) * capacity if capacity else np.cumsum(counts) - counts
        places = np.full(flat.size, -1)
        for expert in np.flatnonzero(counts):
            own = pairs[flat[pairs] == expert][: capacity or None]
            places[own] = starts[expert] + np.arange(len(own))
        token, slot = np.divmod(np.flatnonzero(places >= 0), max(k, 1))
        rows[...], index[...], kept = 0, -1, places[places >= 0]
        rows[kept] = x[token]
        if mapping.startswith("gather"):
            index[kept] = slot * tokens + token if mapping == "gather_by_slot" else token * k + slot
        else:
            index[(slot, token) if mapping == "scatter_by_slot" else (token, slot)] = kept

    return kernel


def unpermute(way):
    def kernel(rows, map, weights, *, out):
        total = np.zeros(out.shape, F)
        shares = np.ones(map.shape, F) if weights is None else weights.astype(F)
        tokens, slots = np.nonzero(map >= 0)
        if way == "by-row":  # as atomic additions, one block for each row
            order = np.argsort(map[tokens, slots])
            tokens, slots = tokens[order], slots[order]
        np.add.at(total, tokens, widened(rows[map[tokens, slots]]) * shares[tokens, slots, None])
        out[...] = total

    return kernel


def online_log_sum(x):
    """One pass over tiles, with the sum rescaled whenever the maximum rises."""
    top, total = np.full(len(x), -np.inf, F), np.zeros(len(x), F)
    for start in range(0, x.shape[1], TILE):
        tile = x[:, start : start + TILE]
        new = np.maximum(top, tile.max(1))
        safe = np.where(new == -np.inf, F(0), new)
        total, top = total * np.exp(top - safe) + np.exp(tile - safe[:, None]).sum(1), new
    return (top + np.log(total))[:, None]


def cross_entropy(way):
    def kernel(logits, targets, weights, *, out, ignore_index, label_smoothing, reduction):
        x = np.moveaxis(widened(logits), min(logits.ndim - 1, 1), -1)
        x, kept = x.reshape(-1, x.shape[-1]), targets.ravel() != ignore_index
        each, share = np.zeros(len(x), F), F(label_smoothing)
        x, chosen = x[kept], targets.ravel()[kept]
        if way == "log-softmax":
            z = x - x.max(1, keepdims=True)
            surprise = np.log(np.exp(z).sum(1, keepdims=True)) - z
        else:
            surprise = online_log_sum(x) - x
        scale = np.ones(x.shape[1], F) if weights is None else weights.astype(F)
        each[kept] = surprise[np.arange(len(x)), chosen] * scale[chosen]
        if share:
            each[kept] = (1 - share) * each[kept] + (surprise * scale).sum(1) * (share / len(scale))
        count = scale[chosen].sum()
        if way == "mean-counts-ignored" and weights is None:
            count = F(len(each))
        results = {"none": each, "sum": each.sum(), "mean": each.sum() / count}
        out[...] = results[reduction].reshape(out.shape)

    return kernel


def nucleus_from_the_top(ranked, keep, p, renormalise, *, keeps_one):
    mass = softmax(np.where(keep | (not renormalise), ranked, -np.inf))
    inside = np.cumsum(mass, -1) - mass < p
    inside[:, 0] |= keeps_one
    return np.logical_and.accumulate(inside, -1)


def nucleus_from_the_bottom(ranked, keep, p, renormalise):
    """As vLLM and Transformers do: drop the tail whose mass is at most 1 - p."""
    mass = softmax(np.where(keep | (not renormalise), ranked, -np.inf))
    inside = np.cumsum(mass[:, ::-1], -1)[:, ::-1] > 1 - p
    inside[:, 0] = True
    return inside


def sampler(way):
    def kernel(logits, k, p, *, out, keep_ties, renormalise):
        if not logits.size:
            return
        x = widened(logits)
        rising = way == "from-the-bottom"
        order = np.argsort(x, kind="stable")[:, ::-1] if rising else np.argsort(-x, kind="stable")
        ranked, keep = np.take_along_axis(x, order, -1), np.ones(x.shape, bool)
        if k is not None:
            last = np.take_along_axis(ranked, k[:, None] - 1, -1)
            keep = ranked >= last if keep_ties else np.arange(x.shape[1]) < k[:, None]
        if p is not None:
            given = ranked, keep, p.astype(F)[:, None], renormalise
            if rising:
                keep = keep & nucleus_from_the_bottom(*given)
            else:
                keep = keep & nucleus_from_the_top(*given, keeps_one=way != "empty-nucleus")
        np.put_along_axis(out, order, np.where(keep, ranked, -np.inf), -1)

    return kernel


PLANTED = [
    Planted(
        "moe_gate",
        gate,
        ("in-turns", "sorted"),
        (
            Defect(
                "nan-row-repeats-an-expert",
                "https://github.com/vllm-project/vllm/pull/39391",
                "In a row of NaN no key is greater than the first, which is chosen k times.",
                "probe/moe_gate/slice/float32-int32/logits-one-nan-E-of-131",
            ),
            Defect(
                "bias-in-the-weights",
                "https://github.com/MetaX-MACA/vLLM-metax/issues/270",
                "With 128 experts and k = 8, the weights are the biased scores.",
                "probe/moe_gate/model/float32-int32/T=1,E=128",
            ),
        ),
    ),
    Planted("moe_permute", permute, ("backward", "shuffled")),
    Planted("moe_unpermute", unpermute, ("by-token", "by-row")),
    Planted(
        "cross_entropy",
        cross_entropy,
        ("online", "log-softmax"),
        (
            Defect(
                "mean-counts-ignored",
                "https://github.com/ROCm/TransformerEngine/pull/336",
                "The mean divides by all rows, and not by those that are kept.",
                "probe/cross_entropy/structure/float32-int64/targets-some-ignored",
            ),
        ),
    ),
    Planted(
        "top_k_top_p_filter",
        sampler,
        ("from-the-top", "from-the-bottom"),
        (
            Defect(
                "empty-nucleus",
                "https://github.com/google-deepmind/simply/pull/42",
                "With p = 0, no token is kept.",
                "probe/top_k_top_p_filter/boundary/float32-int32/p-default",
            ),
        ),
    ),
]
