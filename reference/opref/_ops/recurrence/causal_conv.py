"""The short convolution over time that precedes a recurrence."""

from typing import Any

import numpy as np

from opref._families.forms import trimmed_form
from opref._families.plain import plain
from opref._ops._gates import silu
from opref.declare import FLOATS, Array, Attr, Example, Input, Output, PageTable, signatures
from opref.dimensions import Role

_INPUTS = (
    Input("x", "[B, C, L]."),
    Input("w", "Each channel's weights, [C, W]. The last is that of the newest token."),
    Input("bias", "[C].", optional=True),
)
_ACTIVATION = Attr("activation", "str", "none", "What follows the sum.", choices=("none", "silu"))
_ROLES: dict[str, Role] = {"B": "batch", "W": "window"}
_FORMULA = """\
y[i] = bias + sum over j of w[j] * padded[i + j * dilation]
y = y * sigmoid(y) if activation is silu"""


def _convolved(
    x: Array, w: Array, bias: Array | None, state: Array | None, activation: str, dilation: int = 1
) -> tuple[Array, Array]:
    length, width = x.shape[2], w.shape[1]
    before = np.zeros((*x.shape[:2], (width - 1) * dilation)) if state is None else state
    padded = np.concatenate([before, x], axis=2)
    token, tap = np.indices((length, width), sparse=True)
    y = (padded[:, :, token + tap * dilation] @ w[:, :, None])[..., 0]
    y = y if bias is None else y + bias[:, None]
    return silu(y) if activation == "silu" else y, padded[:, :, length:]


@plain(
    *_INPUTS,
    Input("state", "The inputs before x, the oldest first. Left out, zeros.", optional=True),
    outputs=[Output("y"), Output("new_state", "The state for the next call.", optional=True)],
    signatures=signatures("T T T T -> T T", T=FLOATS),
    shapes="B C L, C W, C, B C (W-1)*dilation -> B C L, B C (W-1)*dilation",
    where="W >= 1 and dilation >= 1",
    roles=_ROLES,
    largest={"W": 131, "B": 4099, "C": 65_537, "L": 65_537},
    family="recurrence",
    attrs=(_ACTIVATION, Attr("dilation", "int", 1, "The distance between taps.", samples=(2,))),
    formula=f"""\
L = the size of axis 2
padded = state and x, joined
{_FORMULA}
new_state = padded[L:]""",
    bound="The new state is exact.",
    example=Example(([[[1, 2, 3]]], [[100, 10, 1]], None, [[[4, 5]]])),
)
def causal_conv1d(
    x: Array, w: Array, bias: Array | None, state: Array | None, **attrs: Any
) -> tuple[Array, Array]:
    """Convolve each channel over time, so that an output depends on no later input.

    The new state holds the last inputs, and so keeps part of the old one after a short call. One
    call gives what two do if the state is carried from the first to the second. No elements
    along time leave the state as it was.
    """
    return _convolved(x, w, bias, state, **attrs)


@plain(
    *_INPUTS,
    Input("states", "The states of all sequences that a server holds, [N, C, W - 1]."),
    Input(
        "slots",
        "For each sequence the state that it reads, and then any other that it writes instead.",
        holds=PageTable("N", shared=False),
    ),
    outputs=[Output("y"), Output("new_states", updates="states")],
    signatures=signatures("T T T T int32 -> T T", T=FLOATS),
    shapes="B C L, C W, C, N C W-1, B S -> B C L, N C W-1",
    where="W >= 1 and S in (1, 2)",
    roles={**_ROLES, "S": "group"},
    forms=tuple(
        trimmed_form(
            f"B C L, C W, {bias}, N C W-1, B {count}",
            name,
            _ROLES,
            {"W": 13, "B": 1025, "C": 8193, "L": 257, "N": 4099},
            f"W >= 1 and N >= {count}*B",
        )
        for name, bias, count in (("", "C", 1), ("moved", "None", 2))
    ),
    family="recurrence",
    attrs=(_ACTIVATION,),
    formula="""\
source = slots[:, 0], target = slots[:, -1]
y, states[target] = causal_conv1d(x, w, bias, states[source])""",
    bound="The states are exact.",
    example=Example(([[[1]]], [[100, 10, 1]], None, [[[4, 5]], [[0, 0]]], [[0, 1]])),
)
def causal_conv1d_update(
    x: Array, w: Array, bias: Array | None, states: Array, slots: Array, *, activation: str
) -> tuple[Array, Array]:
    """Apply causal_conv1d to sequences whose states lie in the slots of a cache, in place.

    With two slots a sequence, the first is left as it was, which is how a server resumes from a
    cached prefix. No slot occurs twice. No elements along time make the call a copy of the state.
    """
    y, new = _convolved(x, w, bias, states[slots[:, 0]], activation)
    states = states.copy()
    states[slots[:, -1]] = new
    return y, states
