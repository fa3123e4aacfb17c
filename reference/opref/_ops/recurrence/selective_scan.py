"""Mamba's selective state space."""

import functools
from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._families.marks import may_round, unspecified
from opref._families.plain import plain
from opref._ops._gates import silu
from opref.declare import FLOATS, Array, Attr, Call, Example, Input, Output, Variant, signatures
from opref.dimensions import Role

_CHUNK = 256  # tokens, as in Mamba-2
_ROLES: dict[str, Role] = {"B": "batch", "L": "reduced"}
_LARGEST = {"B": 257, "C": 4099, "L": 2049, "N": 257}
_SEQUENCES = "B C L, B C L, B N L, B N L"


def _recurrence(decays: Array, terms: Array) -> Array:
    """h[t] = decays[t] * h[t - 1] + terms[t] on the last axis, in whole arrays and few steps.

    A term meets as many roundings on this way as it does token by token.
    """
    step = 1
    while step < terms.shape[-1]:
        later = decays[..., step:]
        sums, products = later * terms[..., :-step] + terms[..., step:], later * decays[..., :-step]
        terms = np.concatenate([terms[..., :step], sums], axis=-1)
        decays = np.concatenate([decays[..., :step], products], axis=-1)
        step *= 2
    return terms


def _from_running_sums(logs: Array) -> Array:
    """The same numbers, as differences of their running sums in each chunk."""
    parts = [logs[..., :0]]
    for start in range(0, logs.shape[-1], _CHUNK):
        sums = np.cumsum(logs[..., start : start + _CHUNK], axis=-1)
        parts += [sums[..., :1], np.diff(sums, axis=-1)]
    return np.concatenate(parts, axis=-1)


def _with_forward_steps(call: Call, inputs: list[Any], _: "np.random.Generator") -> list[Any]:
    """With no negative time step, under which the state would diverge."""
    x, dt, *rest, bias = inputs
    if call.attrs["softplus"]:
        return inputs
    return [x, np.abs(dt), *rest, None if bias is None else np.abs(bias)]


def _scan(
    x: Array,
    dt: Array,
    b: Array,
    c: Array,
    A: Array,
    D: Array | None,
    state: Array | None,
    z: Array | None,
    dt_bias: Array | None,
    *,
    softplus: bool,
    chunked: bool = False,
) -> tuple[Array, Array]:
    step = dt if dt_bias is None else dt + dt_bias[:, None]
    step = np.logaddexp(0.0, step) if softplus else step
    start = np.zeros((*x.shape[:2], b.shape[1])) if state is None else state
    logs = step[:, :, None] * np.broadcast_to(A, start.shape[1:])[..., None]
    terms = np.concatenate([start[..., None], (step * x)[:, :, None] * b[:, None]], axis=-1)
    if chunked:
        logs, terms = _from_running_sums(logs), may_round(terms)
    h = _recurrence(np.concatenate([np.ones((*start.shape, 1)), np.exp(logs)], axis=-1), terms)
    h = unspecified(h, np.maximum.accumulate(np.isinf(h), axis=-1))  # an overflow does not decay
    y = ((may_round(h) if chunked else h)[..., 1:] * c[:, None]).sum(axis=2)
    y = y if D is None else y + D[:, None] * x
    return y if z is None else y * silu(z), h[..., -1]


@plain(
    Input("x", "[B, C, L]."),
    Input("dt", "The time steps, before their bias and the softplus.", domain=(-4, 1)),
    Input("b", "How the input enters the state, [B, N, L]."),
    Input("c", "How the state is read, [B, N, L]."),
    Input("A", "The rates of decay. They broadcast to [C, N].", domain=(-2, -0.01)),
    Input("D", "The weight of the input in the output, [C].", optional=True),
    Input("state", "[B, C, N]. Left out, zeros.", optional=True),
    Input("z", "The gate, [B, C, L].", optional=True),
    Input("dt_bias", "[C].", optional=True, domain=(-1, 1)),
    outputs=[Output("y"), Output("new_state", "The state for the next call.", optional=True)],
    signatures=signatures("T T T T float32 float32 float32 T float32 -> T float32", T=FLOATS),
    shapes=f"{_SEQUENCES}, ~C N, C, B C N, B C L, C -> B C L, B C N",
    roles=_ROLES,
    forms=tuple(
        trimmed_form(f"{_SEQUENCES}, {rest}", name, _ROLES, _LARGEST, most_work=40_000)
        for name, rest in (("", "C N, C, B C N, B C L, C"), ("bare", "C 1, None, None, None, None"))
    ),
    family="recurrence",
    prepare=_with_forward_steps,
    attrs=(Attr("softplus", "bool", True, "The time steps pass through a softplus."),),
    variants=(
        Variant(
            "chunked",
            "Decays are differences of running sums over up to 256 tokens, and the factors of "
            "matrix products are rounded to the dtype of x, as in Mamba-2.",
            functools.partial(_scan, chunked=True),
        ),
    ),
    formula="""\
step = ln(1 + exp(dt + dt_bias)) if softplus, else dt + dt_bias
h = state before the first token
h = exp(step[i] * A) * h + step[i] * b[i] * x[i]
y[i] = (sum(c[i] * h) + D * x[i]) * z[i] * sigmoid(z[i])
new_state = h after the last token""",
    bound="That amounts to running the recurrence on the sizes of its terms. A state is "
    "unspecified from the token on at which it may overflow.",
    example=Example(
        ([[[1, 0, 0]]], [[[1, 1, 1]]], [[[1, 1, 1]]], [[[1, 1, 1]]], [[-0.6931472]]),
        {"softplus": False},
    ),
)
def selective_scan(*inputs: Any, softplus: bool) -> tuple[Array, Array]:
    """Run a linear recurrence whose decay, input and output weights change with each token.

    Without z there is no gate. Mamba-2 has one rate for all of a head's state, which is an A of one
    column. Mamba's own function applies the softplus only when asked to, and its models ask. One
    call gives what two do if the state is carried from the first to the second. No elements
    along time leave the state as it was.
    """
    return _scan(*inputs, softplus=softplus)
