"""The gradient of attention, from the output and the lse that the forward call saved."""

from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._families.marks import may_round
from opref._families.plain import plain
from opref._ops.attention import _softmax, dense
from opref._ops.attention._softmax import CONTRACT, hidden, scale_of, shared_product, split_mask
from opref.declare import (
    FLOATS,
    Array,
    Call,
    Example,
    Form,
    Gradient,
    Input,
    Output,
    round_to,
    signatures,
)
from opref.dimensions import Role
from opref.dtypes import widen

_ROLES: dict[str, Role] = {**dense.ROLES, "Q": "reduced"}
_LARGEST = {"B": 4099, "H": 65, "G": 65, "Q": 4099, "K": 4099, "D": 257, "E": 257}


def _form(name: str, mask: str = "None", sinks: str = "None", width: str = "D") -> Form:
    o = f"B H*G Q {width}"
    shapes = f"B H*G Q D, B H K D, B H K {width}, {mask}, {sinks}, {o}, B H*G Q, {o}"
    return trimmed_form(shapes, name, _ROLES, _LARGEST, "D >= 1")


def _over_group(x: Array, heads: int) -> Array:
    """The sum over the query heads of each key head, which a kernel may store one by one."""
    group = x.shape[1] // max(heads, 1)
    return np.asarray(may_round(x).reshape(len(x), heads, group, *x.shape[2:]).sum(axis=2))


def _after_forward(call: Call, inputs: list[Any], _: "np.random.Generator") -> list[Any]:
    """With the o and the lse that belong to the other inputs."""
    forward: list[Any] = [None if x is None else widen(x) for x in inputs[:5]]
    with np.errstate(all="ignore"):
        saved = dense.as_read(CONTRACT, *forward, **call.attrs)
    dtypes = (spec.dtype for spec in call.inputs[5:7] if spec)
    return [*inputs[:5], *map(round_to, saved, dtypes), inputs[7]]


@plain(
    *dense.INPUTS,
    Input("o", "The output of the forward call."),
    Input("lse", "Its log-sum-exp."),
    Input("do", "The gradient by o."),
    outputs=[
        Output("dq"),
        Output("dk"),
        Output("dv"),
        Output("dsinks", optional=True, only_with="sinks"),
    ],
    signatures=(
        *signatures("T T T T float32 T float32 T -> T T T float32", T=FLOATS),
        *signatures("T T T bool float32 T float32 T -> T T T float32", T=FLOATS),
        *signatures("T T T float32 float32 T float32 T -> T T T float32", T=FLOATS[1:]),
    ),
    shapes=f"{dense.QKV}, ~B H*G Q K, H*G, B H*G Q E, B H*G Q, B H*G Q E -> {dense.QKV}, H*G",
    where="D >= 1",
    roles=_ROLES,
    forms=(_form(""), _form("mask", mask="B H*G Q K"), _form("sinks", sinks="H*G", width="E")),
    family="attention",
    attrs=dense.ATTRS,
    refusals=_softmax.REFUSALS,
    prepare=_after_forward,
    gradient=Gradient("attention", grad="do", x="q", y="o"),
    formula="""\
s = the scores of attention
p = exp(s - lse), or 0 where lse is -inf
delta = sum(do * o) over each row
ds[i, j] = p[i, j] * (sum(do[i] * v[j]) - delta[i])
ds = ds * (1 - tanh(scale * sum(q[i] * k[j]) / softcap)**2) if softcap > 0
dq[i] = scale * sum over j of ds[i, j] * k[j]
dk[j] = scale * sum over i of ds[i, j] * q[i]
dv[j] = sum over i of p[i, j] * do[i]
dsinks = -sum over i of exp(sinks - lse[i]) * delta[i]""",
    bound="""\
The weights, their gradients, the terms of delta and each query head's share of dk and dv may be
rounded to the dtype of q. Since delta cancels, the bound follows the size of the terms and not that
of the result.""",
    example=Example(
        (
            *([[[[1, 0]]]], [[[[0, 2], [0, -2]]]], [[[[1, 2], [3, 4]]]], None, None),
            *([[[[2, 3]]]], [[[0.6931472]]], [[[[1, 0]]]]),
        ),
        {"scale": 1.0},
    ),
)
def attention_grad(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    sinks: Array | None,
    o: Array,
    lse: Array,
    do: Array,
    *,
    scale: float | None,
    causal: str,
    left: int,
    right: int,
    softcap: float,
) -> tuple[Array, Array, Array, Array | None]:
    """Give the gradients of attention by the queries, the keys, the values and the sinks.

    The sums for dk and dv run over all query heads that share the key head, and that for dsinks
    over the batch. A row that sees no key adds nothing, whether its lse is -inf, 0 or +inf. With no
    queries, dk, dv and dsinks are empty sums, which are 0. Drawn cases take o and lse from the
    forward contract.
    """
    factor, heads = scale_of(q, scale), k.shape[1]
    bias, seen = split_mask(mask, dense.window_of(q, k, causal, left, right, CONTRACT))
    s = _softmax.capped(shared_product(q, k.mT) * factor, softcap)
    lse = np.where(lse == -np.inf, np.inf, lse)[..., None]
    p = may_round(np.exp(hidden(s if bias is None else s + bias, seen) - lse))
    delta = may_round(do * o).sum(axis=-1, keepdims=True)
    ds = p * (shared_product(do, v.mT) - delta)
    ds = may_round(ds * (1 - np.square(s / softcap)) if softcap else ds)
    dk, dv = _over_group(ds.mT @ q * factor, heads), _over_group(p.mT @ do, heads)
    if sinks is None:
        return shared_product(ds, k) * factor, dk, dv, None
    dsinks = -(np.exp(sinks[:, None, None] - lse) * delta).sum(axis=(0, 2, 3))
    return shared_product(ds, k) * factor, dk, dv, dsinks
