"""Linear attention: a matrix as the state, which keys write to and queries read."""

from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._ops.recurrence._delta import BOUND, recur
from opref.bounds._precision import Precision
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
    Variant,
    operator,
    round_to,
    signatures,
)
from opref.dimensions import Role
from opref.dtypes import widen

_QKV = (
    Input("q", "The queries, [B, L, Hq, K]."),
    Input("k", "The keys, [B, L, Hk, K]. Drawn ones have a length of 1."),
    Input("v", "The values, [B, L, H, V]. Neighbouring heads share a key head."),
)
_STATE = Input("state", "[B, H, K, V]. Left out, zeros.", optional=True)
_OUTPUTS = (Output("o"), Output("new_state", "The state for the next call.", optional=True))
_SCALE = Attr(
    "scale",
    "float",
    doc="The factor of the outputs. Left out, it is the width of a key to the power of -0.5.",
    samples=(0.3,),
    optional=True,
)
_ROLES: dict[str, Role] = {"B": "batch", "H": "batch", "G": "group", "J": "group", "L": "reduced"}
_LARGEST = {"B": 257, "H": 65, "G": 13, "J": 13, "L": 600, "K": 257, "V": 257}
_STEPS = """\
S = state before the first token
S = exp(g[i]) * S
update = beta[i] * (v[i] - k[i] @ S)
S[j] = S[j] + k[i, j] * update
o[i] = scale * q[i] @ S
new_state = S after the last token"""


def _form(shapes: str, name: str, where: str) -> Form:
    return trimmed_form(shapes, name, _ROLES, _LARGEST, where, most_work=600_000)


def _with_unit_keys(call: Call, inputs: list[Any], _: "np.random.Generator") -> list[Any]:
    """With keys of length 1 and decays of 1 at most, without which the state diverges."""
    q, k, v, g, *rest = inputs
    with np.errstate(all="ignore"):
        lengths = np.linalg.vector_norm(widen(k), axis=-1, keepdims=True)
        unit = widen(k) / np.where(np.isfinite(lengths) & (lengths > 0), lengths, 1)
    keys = round_to(unit, call.outputs[0].dtype)
    return [q, keys, v, None if g is None else -np.abs(g), *rest]


def _chunked(
    q: Array,
    k: Array,
    v: Array,
    g: Array,
    beta: Array,
    state: Array | None,
    *,
    scale: float | None,
    call: Call,
) -> tuple[Estimate, Estimate]:
    factors = Precision.of(call.outputs[0].dtype)
    return recur(q, k, v, g[..., None], beta, state, scale, factors)[:2]


@operator(
    *_QKV,
    Input("g", "The logarithm of each token's decay, [B, L, H].", domain=(-1, 0)),
    Input("beta", "The strength of its update, [B, L, H].", domain=(0, 1)),
    _STATE,
    outputs=_OUTPUTS,
    signatures=(
        *signatures("T T T T T float32 -> T float32", T=FLOATS),
        *signatures("T T T float32 T float32 -> T float32", T=FLOATS[1:]),
        *signatures("T T T float32 float32 float32 -> T float32", T=FLOATS[1:]),
    ),
    shapes="B L H K, B L H K, B L H*J V, B L H*J, B L H*J, B H*J K V -> B L H*J V, B H*J K V",
    where="K >= 1 and J >= 1",
    roles={key: role for key, role in _ROLES.items() if key != "G"} | {"K": "reduced"},
    forms=tuple(
        _form(f"B L H K, B L H K, B L {h} V, B L {h}, B L {h}, {state}", name, where)
        for name, h, state, where in (
            ("", "H", "B H K V", "K >= 1"),
            ("grouped", "H*J", "None", "K >= 1 and J >= 1"),
        )
    ),
    family="recurrence",
    attrs=(_SCALE,),
    prepare=_with_unit_keys,
    variants=(
        Variant(
            "chunked",
            "Decays are differences of running sums over 64 tokens, and the factors of matrix "
            "products are rounded to the dtype of q. The wider bound is an allowance, not a proof.",
            _chunked,
        ),
    ),
    formula=_STEPS,
    bound=BOUND,
    example=Example(
        ([[[[1]], [[1]]]], [[[[1]], [[1]]]], [[[[4]], [[8]]]], [[[0], [0]]], [[[0.5], [0.5]]])
    ),
)
def gated_delta_rule(
    q: Array, k: Array, v: Array, g: Array, beta: Array, state: Array | None, *, scale: float | None
) -> tuple[Estimate, Estimate]:
    """Decay a matrix, move what it holds for each token's key towards its value, and read it.

    This is the recurrence of Gated DeltaNet and of Qwen3-Next, which has two value heads for each
    head of queries and keys. It does not normalise the keys. One call gives what two do if the
    state is carried from the first to the second. No elements along time leave it as it was.
    """
    return recur(q, k, v, g[..., None], beta, state, scale)[:2]


@operator(
    *_QKV,
    Input(
        "g",
        "The logarithms of the decays. They broadcast to [B, L, H, K].",
        optional=True,
        domain=(-1, 0),
    ),
    Input("beta", "It broadcasts to [B, L, H].", optional=True, domain=(0, 1)),
    _STATE,
    outputs=(*_OUTPUTS, Output("states", "The state after each token.", optional=True)),
    signatures=(
        *signatures("T T T T T T -> T T T", T=FLOATS),
        *signatures("T T T T T S -> T S S", S=FLOATS[:1], T=FLOATS[1:]),
    ),
    shapes="B L H*G K, B L H K, B L H*J V, ~B L H*J K, ~B L H*J, B H*J K V"
    " -> B L H*G*J V, B H*J K V, B L H*J K V",
    where="K >= 1 and G >= 1 and J >= 1 and (G-1)*(J-1) == 0",
    roles=_ROLES | {"K": "reduced"},
    forms=tuple(
        _form(shapes, name, where)
        for name, shapes, where in (
            ("", "B L H*G K, B L H K, B L H V, B L H K, B L H, B H K V", "K >= 1 and G >= 1"),
            ("gated", "B L H K, B L H K, B L H*J V, B L H*J 1, None, None", "K >= 1 and J >= 1"),
            ("delta", "B L H K, B L H K, B L H V, None, B L 1, None", "K >= 1"),
        )
    ),
    family="recurrence",
    attrs=(_SCALE,),
    prepare=_with_unit_keys,
    formula=_STEPS.replace("k[i] @ S)", "k[i] @ S) if beta is not None, else v[i]"),
    bound=BOUND,
    example=Example(([[[[1]], [[1]]]], [[[[1]], [[1]]]], [[[[4]], [[8]]]])),
)
def linear_attention(
    q: Array,
    k: Array,
    v: Array,
    g: Array | None,
    beta: Array | None,
    state: Array | None,
    *,
    scale: float | None,
) -> tuple[Estimate, Estimate, Estimate]:
    """Run gated_delta_rule with or without its decay and its correction, as ONNX does.

    Each row of the state may have a decay of its own. Without beta, a token's value is added
    whatever the state holds. Either several query heads read one state, or several states share a
    head of queries and keys. The state is kept in float32 between tokens, whatever its dtype.
    No elements along time leave it as it was.
    """
    return recur(q, k, v, g, beta, state, scale)
