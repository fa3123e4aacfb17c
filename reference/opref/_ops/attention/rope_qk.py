"""Rotary position embeddings whose kernel works out the angles."""

import numpy as np

from opref._families.plain import plain
from opref._ops.attention._rotation import STYLE, rotated
from opref.declare import FLOATS, Array, Attr, Example, Input, Output, Refusal, signatures


@plain(
    Input("q", "The queries, [T, Hq, D]."),
    Input("k", "The keys, [T, Hk, D]."),
    Input("positions", "That of each token.", domain=(0, 131_071)),
    outputs=[Output("rotated_q"), Output("rotated_k")],
    signatures=signatures("T T I -> T T", I=("int64", "int32"), T=FLOATS),
    shapes="T H D, T J D, T -> T H D, T J D",
    where="D % 2 == 0 and R % 2 == 0 and 0 <= R <= D",
    roles={"T": "batch", "H": "batch", "J": "batch"},
    largest={"T": 4099, "H": 257, "J": 257, "D": 1026},
    family="attention",
    attrs=(
        Attr("base", "float", 10_000.0, "The base of the frequencies.", samples=(500_000.0,)),
        Attr("R", "int", 0, "How many columns are rotated; 0 for all.", samples=(6, 64)),
        STYLE,
    ),
    refusals=(Refusal("base < 1, or NaN", lambda a: not a["base"] >= 1, {"base": 0.0}),),
    formula="""\
angle = positions * base**(-2 * i / R)
rotated_q = rope(q, cos(angle), sin(angle))
rotated_k = rope(k, cos(angle), sin(angle))""",
    bound="""\
An angle has the relative error of a float32 power, which also admits ggml's repeated product, so
the bound grows with the position. The first pair's angle is the position itself and has none.""",
    example=Example(([[[1, 1, 0, 0]]], [[[0, 0, 1, 1]]], [1]), {"base": 100.0}),
)
def rope_qk(
    q: Array, k: Array, positions: Array, *, base: float, R: int, style: str
) -> tuple[Array, Array]:
    """Rotate queries and keys as rope does, by angles that follow from the positions and a base.

    The frequencies and the pairs go by the rotated width, and not by that of a head. A position
    needs the precision of float32 in every dtype, and the sine and the cosine must be accurate for
    large angles too.
    """
    width = R or q.shape[-1]
    pairs, at = np.arange(width // 2), positions[:, None, None].astype(np.float64)
    angles = at * base ** (-2.0 * pairs / width)
    cos, sin = (np.where(pairs == 0, wave(at), wave(angles)) for wave in (np.cos, np.sin))
    return rotated(q, cos, sin, style), rotated(k, cos, sin, style)
