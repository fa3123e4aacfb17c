"""The choice of each token's experts, and their weights."""

import dataclasses
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.observed import observed
from opref._ops._gates import sigmoid
from opref._ops.sorting._order import are_positions, stable_order
from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Trait,
    operator,
    signatures,
)

_WHERE = "E % groups == 0 and k <= E // groups * groups_kept"


def _scores(logits: Any, scoring: str) -> Any:
    if scoring == "sigmoid":
        return sigmoid(logits)
    e = np.exp(logits - logits.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@derived_bound
def _keys(logits: Any, bias: Any, scoring: str) -> Any:
    return _scores(logits, scoring) + (0.0 if bias is None else bias)


@derived_bound
def _weights(logits: Any, *, indices: Array, attrs: Any) -> Any:
    chosen = np.take_along_axis(_scores(logits, attrs["scoring"]), indices, -1)
    if attrs["renormalise"]:
        chosen = chosen / (chosen.sum(-1, keepdims=True) + attrs["epsilon"])
    return chosen * attrs["factor"]


class _Ranking:
    """The keys of each token's experts, by group, with the range that a kernel's own may have."""

    def __init__(
        self, keys: Estimate, *, k: int, groups: int, groups_kept: int, **attrs: Any
    ) -> None:
        error = 0.0 if keys.error is None else keys.error
        slack = np.nan_to_num(error * precision().u + 2 * precision().tiny)
        slack = slack + 2 * precision().u * np.nan_to_num(np.abs(keys.value), posinf=0)
        self._value, self._low, self._high = (
            (keys.value + side * slack).reshape(len(keys.value), groups, -1) for side in (0, -1, 1)
        )
        self._k, self._kept = k, groups_kept
        self._counted = 2 if attrs["group_score"] == "top2" else 1
        self.has_nan = (np.isnan(keys.value) | keys.unspecified).any(-1, keepdims=True)

    def best(self) -> Array:
        order = stable_order(self._of_groups(self._value), descending=True)
        dropped = np.argsort(order, -1)[..., None] >= self._kept
        flat = self._value.reshape(len(order), -1)
        ranked = stable_order(flat, descending=True)
        outside = np.broadcast_to(dropped, self._value.shape).reshape(flat.shape)
        inside_first = np.argsort(np.take_along_axis(outside, ranked, -1), -1, kind="stable")
        return np.take_along_axis(ranked, inside_first[:, : self._k], -1)

    def admits(self, indices: Array) -> Array:
        """For each row of distinct indices, whether keys within their ranges could choose them."""
        tokens, groups, _ = self._value.shape
        chosen = np.zeros(self._value.shape, bool)
        np.put_along_axis(chosen.reshape(tokens, -1), indices, True, -1)
        worst = self._high.min((1, 2), where=chosen, initial=np.inf)[:, None]
        # A group can have been kept only if no expert that was passed over in it is surely better.
        harmless = self._low.max(-1, where=~chosen, initial=-np.inf) <= worst
        low, high = self._of_groups(self._low), self._of_groups(self._high)
        # Try each group's highest score as the line between the groups kept and the others.
        line = high[:, :, None]
        needed = np.asarray(chosen.any(-1))[:, None] | (low[:, None] > line)
        allowed = harmless[:, None] & (high[:, None] >= line)
        counts = (needed.sum(-1) <= self._kept) & (self._kept <= allowed.sum(-1))
        fits = (counts & (allowed | ~needed).all(-1)).any(-1, keepdims=True)
        # A kernel hides a group behind -inf, and a group's score may overflow or be inf - inf.
        unranked = (worst == -np.inf) | ~(high < precision().largest).all(-1, keepdims=True)
        unranked |= np.sort(low, -1)[:, [-self._kept]] <= -precision().largest
        return np.asarray(fits | self.has_nan | (unranked & (groups > self._kept)))

    def _of_groups(self, keys: Array) -> Array:
        if keys.shape[1] == self._kept:  # all are kept, whatever their scores
            return np.zeros(keys.shape[:2])
        return np.asarray(np.sort(keys, -1)[..., -self._counted :].sum(-1))


def _form(name: str, bias: str, **attrs: Any) -> Form:
    given = ("k", "groups", "groups_kept")
    roles: Any = {"T": "batch", "E": "reduced"}
    return Form(f"T E, {bias}", _WHERE, roles, name, {"k": 2, **attrs}, given=given)


@operator(
    Input("logits", "Of each token, for each expert.", domain=(-4, 4)),
    Input("bias", "It moves the choice, and no weight.", optional=True, domain=(-0.1, 0.1)),
    outputs=(Output("weights"), Output("indices", "The experts, in any order.")),
    signatures=(
        *signatures("T T -> T int32", T=FLOATS),
        *signatures("T float32 -> float32 int32", T=FLOATS[1:]),
        *signatures("T T -> float32 int32", T=FLOATS[1:]),
    ),
    shapes="T E, E -> T k, T k",
    where=_WHERE,
    roles={"T": "batch", "E": "reduced"},
    forms=(
        _form("", "E", k=8),  # as most models have it, for which kernels have paths of their own
        _form("no-bias", "None", renormalise=True),
        _form("groups", "E", k=4, groups=4, groups_kept=2, scoring="sigmoid", group_score="top2"),
    ),
    family="routing",
    attrs=(
        Attr("k", "int", None, "How many experts a token gets.", samples=(2, 1, 8)),
        Attr("scoring", "str", "softmax", "What makes scores of logits.", ("softmax", "sigmoid")),
        Attr("groups", "int", 1, "Into how many equal runs the experts fall.", samples=(4, 8)),
        Attr("groups_kept", "int", 1, "From how many groups a token chooses.", samples=(2,)),
        Attr(
            "group_score",
            "str",
            "max",
            "A group ranks by its best key, or by the sum of its best two.",
            ("max", "top2"),
        ),
        Attr("renormalise", "bool", False, "Divide by the sum.", aliases=("renormalize",)),
        Attr("epsilon", "float", 1e-20, "Added to that sum.", samples=(0.1,), aliases=("eps",)),
        Attr("factor", "float", 1.0, "It scales the weights last.", samples=(2.5,)),
    ),
    formula=(
        "For each row: s = exp(logits) / sum(exp(logits)), or 1 / (1 + exp(-logits)), by scoring\n"
        "key = s + bias\n"
        "indices = those of the k greatest key in the groups_kept groups of greatest group_score\n"
        "w = s[indices]\n"
        "weights = factor * (w / (sum(w) + epsilon) if renormalise, else w)"
    ),
    bound=(
        "The indices of a row may be any distinct ones that keys within their bound could choose, "
        "through any groups that could be best. If a key is NaN, any distinct ones in range pass, "
        "and the row's weights are unspecified. The weights follow from the kernel's own indices. "
        f"They and the keys have a bound. {DERIVED}"
    ),
    refusals=(
        Refusal("k < 1", lambda a: a["k"] < 1, {"k": 0}),
        Refusal(
            "a groups_kept that is not from 1 to groups",
            lambda a: not 1 <= a["groups_kept"] <= a["groups"],
            {"groups_kept": 0},
        ),
    ),
    example=Example(([[0, 1, 2, 3]], [1, 0, 0, 0]), {"k": 2}),
    joint=True,
    sums_apart=True,
    traits=(Trait.EXPONENTIAL,),
)
def moe_gate(logits: Array, bias: Array | None, *, call: Call, **attrs: Any) -> tuple[Any, Array]:
    """Choose k experts for each token by their biased scores, and weigh them by their scores.

    Mixtral renormalises a softmax. DeepSeek-V3 takes the sigmoid with a bias, ranks its groups by
    top2, and renormalises. The golden of CANN's moe_gating_top_k also leaves the bias out of the
    weights, and always renormalises a sigmoid.
    """
    ranking = _Ranking(_keys(logits, bias, attrs["scoring"]), **attrs)
    indices = ranking.best()
    if (got := observed(call, 1)) is not None:
        own = np.where(are_positions(got, logits.shape[-1]), got, indices)
        indices = np.where(ranking.admits(own), own, indices)
    weights = _weights(logits, indices=indices, attrs=attrs)
    unsure = weights.unspecified | ranking.has_nan
    return dataclasses.replace(weights, unspecified=unsure), indices.astype(np.int32)
