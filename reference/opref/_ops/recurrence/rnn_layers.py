"""One layer of a recurrent network, in one direction or both, with ONNX's order of gates."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opref._families.general import Declarer
from opref._families.marks import may_round
from opref._families.plain import plain
from opref._ops._gates import sigmoid
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Input,
    Lengths,
    Output,
    Refusal,
    signatures,
)
from opref.dtypes import round_to, widen

_States: TypeAlias = Sequence[Array]
# From a direction, the input's share of the gates and the states, to the new states.
_Cell: TypeAlias = Callable[[int, Array, _States], _States]
_D = "1+bidirectional"  # the number of directions, as a dimension
_STEPS = (
    "A sequence runs from its first step to its last, or back if reverse. A second direction has "
    "weights of its own, and runs back. Past a sequence's length, y is 0 and the states stay."
)
_SYMBOLS = "t = each step\nbw = the first half of bias, br = the second half"


@np.errstate(invalid="ignore")  # for a signalling NaN
def _with_scaled_weights(call: Call, inputs: list[Any], _: object) -> list[Any]:
    """Scales the weights as training does, or the gates saturate and errors grow at each step."""
    for place, power in ((1, 0.5), (2, 1)):
        weights, spec = inputs[place], call.inputs[place]
        assert spec is not None
        halvings = int(power * math.log2(max(spec.shape[-1], 1)))
        inputs[place] = round_to(np.ldexp(widen(weights), -halvings), spec.dtype)
    return inputs


def _layer(gates: str, formula: str, *attrs: Attr, has_cell: bool = False) -> Declarer:
    count = len(gates.split(", "))
    rows, state = f"{count}*H", f"{_D} B H"
    cell = (
        Input("initial_c", "The first c. Absent, it is 0.", optional=True),
        Input("p", "The peepholes of i, o and f. Absent, they are 0.", optional=True),
    )
    more = f", {state}, {_D} 3*H" if has_cell else ""
    last = ("h", "c") if has_cell else ("h",)
    weights = [[[0.5], [-1], [1], [2]][:count]]
    return plain(
        Input("x", "The inputs of each step."),
        Input("w", f"Their weights, with the rows of {gates} in turn.", domain=(-1, 1)),
        Input("r", "The state's weights, likewise.", domain=(-1, 1)),
        Input("bias", "bw and then br, likewise. Absent, 0.", optional=True, domain=(-0.5, 0.5)),
        Input("lengths", "Absent, all are T.", optional=True, holds=Lengths(most="T", least=1)),
        Input("initial_h", "The first h. Absent, it is 0.", optional=True, domain=(-1, 1)),
        *(cell if has_cell else ()),
        outputs=[
            Output("y", "h after each step.", optional=True),
            *(
                Output(f"last_{name}", f"{name} after the last step.", optional=True)
                for name in last
            ),
        ],
        signatures=signatures(f"T T T T int32 T {'T T -> T' if has_cell else '->'} T T", T=FLOATS),
        shapes=(
            f"T B I, {_D} {rows} I, {_D} {rows} H, {_D} 2*{rows}, B, {state}{more} "
            f"-> T {state}, {', '.join(state for _ in last)}"
        ),
        where="T >= 1 and H >= 1 and I >= 1",
        roles={"B": "batch"},
        largest={"T": 5, "H": 67, "I": 259, "B": 259},
        looped=frozenset({"T"}),
        family="recurrence",
        attrs=(
            Attr("bidirectional", "bool", False, "There are two directions.", samples=(True,)),
            Attr("reverse", "bool", False, "The one direction runs back.", samples=(True,)),
            Attr("clip", "float", 0.0, "Limits each gate's argument, unless 0.", samples=(0.6,)),
            *attrs,
        ),
        refusals=(
            Refusal("clip < 0, or NaN", lambda a: not a["clip"] >= 0, {"clip": -1.0}),
            Refusal(
                "reverse with bidirectional",
                lambda a: a["reverse"] and a["bidirectional"],
                {"reverse": True, "bidirectional": True},
            ),
        ),
        prepare=_with_scaled_weights,
        formula=f"{_SYMBOLS}\n{formula}",
        constraints=(_STEPS,),
        bound="The states may be kept in the tensors' dtype.",
        example=Example(([[[1]], [[2]]], weights, weights, *[None] * (5 if has_cell else 3))),
    )


def _clipped(x: Array, clip: float) -> Array:
    return np.clip(x, -clip, clip) if clip else x


def _unrolled(
    cell: _Cell,
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None,
    lengths: Array | None,
    initial: Sequence[Array | None],
    reverse: bool,
) -> tuple[Array, ...]:
    """y and the last states. `bias` is what is added to the input's share of the gates."""
    steps, batch, _ = x.shape
    ys, lasts = [], []
    for d in range(w.shape[0]):
        shares = x @ w[d].T if bias is None else x @ w[d].T + bias[d]
        zeros = np.zeros((batch, r.shape[-1]))
        states: _States = [zeros if each is None else each[d] for each in initial]
        y = {}
        for t in reversed(range(steps)) if reverse or d else range(steps):
            new = [may_round(state) for state in cell(d, shares[t], states)]
            y[t] = new[0]
            if lengths is not None and not (live := t < lengths[:, None]).all():
                y[t] = np.where(live, y[t], 0)
                new = [np.where(live, one, old) for one, old in zip(new, states, strict=True)]
            states = new
        ys.append(np.stack([y[t] for t in range(steps)]))
        lasts.append(states)
    return np.stack(ys, 1), *(np.stack(each) for each in zip(*lasts, strict=True))


def _summed_biases(bias: Array | None) -> Array | None:
    if bias is None:
        return None
    half = bias.shape[1] // 2
    return np.add(bias[:, :half], bias[:, half:])


@_layer(
    "h",
    "h = activation(x[t] @ transposed(w) + bw + h @ transposed(r) + br)",
    Attr(
        "activation",
        "str",
        "tanh",
        "The function of each step.",
        ("tanh", "relu", "sigmoid"),
        ("relu", "sigmoid"),
    ),
)
def rnn_layer(
    x: Array, w: Array, r: Array, bias: Any, lengths: Any, initial_h: Any, **attrs: Any
) -> tuple[Array, ...]:
    """Run a plain recurrent layer over a batch of sequences."""
    functions: dict[str, Callable[[Array], Array]]
    functions = {"tanh": np.tanh, "relu": lambda a: np.maximum(a, 0), "sigmoid": sigmoid}

    def cell(d: int, share: Array, states: _States) -> _States:
        argument = _clipped(share + states[0] @ r[d].T, attrs["clip"])
        return [functions[attrs["activation"]](argument)]

    return _unrolled(cell, x, w, r, _summed_biases(bias), lengths, [initial_h], attrs["reverse"])


@_layer(
    "z, s, n",
    "a = x[t] @ transposed(w) + bw, b = h @ transposed(r) + br\n"
    "z = sigmoid(a[0] + b[0]), s = sigmoid(a[1] + b[1])\n"
    "q = s * b[2] if linear_before_reset, else (s * h) @ transposed(r[2]) + br[2]\n"
    "n = tanh(a[2] + q)\n"
    "h = (1 - z) * n + z * h",
    Attr("linear_before_reset", "bool", False, "As PyTorch and cuDNN have it.", samples=(True,)),
)
def gru_layer(
    x: Array, w: Array, r: Array, bias: Any, lengths: Any, initial_h: Any, **attrs: Any
) -> tuple[Array, ...]:
    """Run a layer of gated recurrent units over a batch of sequences.

    In the formula, a number in brackets picks the part of one gate.

    The rows of the update gate come before those of the reset gate, where PyTorch has them after.
    """
    size, clip = r.shape[-1], attrs["clip"]

    def cell(d: int, share: Array, states: _States) -> _States:
        def recurrent(h: Array, first: int, end: int) -> Array:
            rows = slice(first * size, end * size)
            product: Array = h @ r[d, rows].T
            return product if bias is None else product + bias[d, 3 * size :][rows]

        (h,) = states
        gates = sigmoid(_clipped(share[:, : 2 * size] + recurrent(h, 0, 2), clip))
        z, s = gates[:, :size], gates[:, size:]
        kept = s * recurrent(h, 2, 3) if attrs["linear_before_reset"] else recurrent(s * h, 2, 3)
        return [(1 - z) * np.tanh(_clipped(share[:, 2 * size :] + kept, clip)) + z * h]

    own = None if bias is None else bias[:, : 3 * size]
    return _unrolled(cell, x, w, r, own, lengths, [initial_h], attrs["reverse"])


@_layer(
    "i, o, f, g",
    "a = x[t] @ transposed(w) + bw + h @ transposed(r) + br\n"
    "i = sigmoid(a[0] + p[0] * c)\n"
    "f = 1 - i if input_forget, else sigmoid(a[2] + p[2] * c)\n"
    "g = tanh(a[3])\n"
    "c = f * c + i * g\n"
    "o = sigmoid(a[1] + p[1] * c)\n"
    "h = o * tanh(c)",
    Attr("input_forget", "bool", False, "Forget as much as comes in.", samples=(True,)),
    has_cell=True,
)
def lstm_layer(
    x: Array,
    w: Array,
    r: Array,
    bias: Any,
    lengths: Any,
    initial_h: Any,
    initial_c: Any,
    p: Any,
    **attrs: Any,
) -> tuple[Array, ...]:
    """Run a layer of long short-term memory over a batch of sequences.

    In the formula, a number in brackets picks the part of one gate.

    The gates' rows are in the order i, o, f, g, where PyTorch has i, f, g, o. clip does not limit
    the c that the last tanh takes.
    """
    size, clip = r.shape[-1], attrs["clip"]

    def cell(d: int, share: Array, states: _States) -> _States:
        h, c = states
        arguments = np.split(share + h @ r[d].T, 4, axis=-1)

        def gate(k: int, c: Array) -> Array:
            seen = arguments[k] if p is None else arguments[k] + p[d, k * size :][:size] * c
            return sigmoid(_clipped(seen, clip))

        i = gate(0, c)
        f = 1 - i if attrs["input_forget"] else gate(2, c)
        c = f * c + i * np.tanh(_clipped(arguments[3], clip))
        return [gate(1, c) * np.tanh(c), c]

    return _unrolled(
        cell, x, w, r, _summed_biases(bias), lengths, [initial_h, initial_c], attrs["reverse"]
    )
