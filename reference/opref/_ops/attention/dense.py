"""Attention over a batch of sequences of one length."""

from typing import Any

from opref._families.forms import trimmed_form
from opref._families.plain import plain
from opref._ops.attention import _softmax
from opref._ops.attention._softmax import CONTRACT, Reading, attend, in_window
from opref._ops.attention._variants import variants_of
from opref.declare import FLOATS, Array, Example, Form, Input, Output, signatures
from opref.dimensions import Role

SINKS = Input("sinks", "For each query head, the score of a key that has no value.", optional=True)
INPUTS = (
    Input("q", "The queries, [B, Hq, Lq, D]."),
    Input("k", "The keys, [B, Hk, Lk, D]. Hk divides Hq."),
    Input("v", "The values, [B, Hk, Lk, Dv]."),
    Input(
        "mask",
        "It broadcasts to [B, Hq, Lq, Lk]. True keeps a key, and a float is added to its score.",
        optional=True,
    ),
    SINKS,
)
ATTRS = (_softmax.SCALE, _softmax.CAUSAL, _softmax.LEFT, _softmax.RIGHT, _softmax.SOFTCAP)
QKV = "B H*G Q D, B H K D, B H K E"
ROLES: dict[str, Role] = {"B": "batch", "H": "batch", "G": "group", "K": "reduced"}
_LARGEST = {"B": 65_537, "H": 257, "G": 129, "Q": 65_537, "D": 1025, "E": 1025}


def _form(name: str, mask: str = "None", sinks: str = "None", width: str = "D") -> Form:
    shapes = f"B H*G Q D, B H K D, B H K {width}, {mask}, {sinks}"
    return trimmed_form(shapes, name, ROLES, _LARGEST, "D >= 1")


def window_of(q: Array, k: Array, causal: str, left: int, right: int, reading: Reading) -> Any:
    queries, keys = q.shape[2], k.shape[2]
    at_end = reading.aligns_at_end(causal)
    return in_window(queries, keys, keys - queries if at_end else 0, causal != "none", left, right)


def as_read(
    reading: Reading,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    sinks: Array | None,
    *,
    scale: float | None,
    causal: str,
    left: int,
    right: int,
    softcap: float,
) -> tuple[Array, Array]:
    seen = window_of(q, k, causal, left, right, reading)
    return attend(q, k, v, mask, sinks, seen, scale, softcap, reading)


@plain(
    *INPUTS,
    outputs=[
        Output("o", "[B, Hq, Lq, Dv]."),
        Output("lse", "Each row's log-sum-exp, [B, Hq, Lq].", optional=True),
    ],
    signatures=(
        *signatures("T T T T float32 -> T float32", T=FLOATS),
        *signatures("T T T bool float32 -> T float32", T=FLOATS),
        *signatures("T T T float32 float32 -> T float32", T=FLOATS[1:]),
    ),
    shapes=f"{QKV}, ~B H*G Q K, H*G -> B H*G Q E, B H*G Q",
    where="D >= 1",
    roles=ROLES,
    # Most kernels take values as wide as the keys and no others, so those get the most probes.
    forms=(
        _form(""),
        _form("mask", mask="B H*G Q K"),
        _form("sinks", sinks="H*G"),
        _form("own-width", width="E"),
    ),
    family="attention",
    attrs=ATTRS,
    refusals=_softmax.REFUSALS,
    variants=variants_of(as_read, windows=True, masks=True),
    formula="""\
Lq = the number of queries, Lk = the number of keys
t = i + Lk - Lq if causal is bottom-right, else i
s[i, j] = scale * sum(q[i] * k[j])
s = softcap * tanh(s / softcap) if softcap > 0
s = s + mask, with 0 for True and -inf for False
s[i, j] = -inf if t - j > left >= 0, or j - t > right >= 0, or causal and j > t
lse[i] = ln(exp(sinks) + sum over j of exp(s[i, j]))
o[i] = sum over j of exp(s[i, j] - lse[i]) * v[j]""",
    bound=_softmax.BOUND,
    example=Example(
        ([[[[1, 0], [0, 1]]]], [[[[2, 0], [0, 2]]]], [[[[1, 2], [3, 4]]]], None, None),
        {"causal": "top-left"},
    ),
)
def attention(
    q: Array, k: Array, v: Array, mask: Array | None, sinks: Array | None, **attrs: Any
) -> tuple[Array, Array]:
    """Average the values for each query, by the softmax of its scaled products with the keys.

    Neighbouring query heads share a key head: with four query heads and two key heads, the first
    two read the first. A sink is neither scaled nor capped, and counts once.

    A row that sees no key gives zeros, and its lse is -inf, or its sink. A row that is masked with
    the lowest finite float is not empty: that number absorbs the scores, so the row gives the mean
    of its values.

    PyTorch and JAX align a causal mask at the top left, and FlashAttention since 2.1 and FlashInfer
    at the bottom right. The two agree only for as many queries as keys. A window counts distances
    inclusively, as in FlashAttention and ONNX, so a model's window of 4,096 is a left of 4,095.
    """
    return as_read(CONTRACT, q, k, v, mask, sinks, **attrs)
