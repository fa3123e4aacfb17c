"""The rotation of pairs of columns, which every form of rotary embedding shares."""

import numpy as np

from opref._families.marks import may_round
from opref.declare import Array, Attr

STYLE = Attr(
    "style",
    "str",
    "half",
    "Which columns pair up: those R / 2 apart, as in Llama, or neighbours, as in GPT-J.",
    choices=("half", "interleaved"),
)


def rotated(
    x: Array, cos: Array, sin: Array, style: str, *, apart: int | None = None, narrow: bool = False
) -> Array:
    """As many pairs as `cos` has columns are turned, and the rest of `x` is kept.

    Args:
        apart: The distance within a pair of the style "half", if it is not the number of pairs.
        narrow: The products may be rounded to the tensors' dtype.
    """
    pairs = cos.shape[-1]
    if style == "interleaved":
        first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    else:
        apart = pairs if apart is None else apart
        first, second = slice(0, pairs), slice(apart, apart + pairs)
    a, b = x[..., first], x[..., second]
    products = [a * cos, b * sin, b * cos, a * sin]
    if narrow:
        products = list(map(may_round, products))
    turned = [products[0] - products[1], products[2] + products[3]]
    # One gather, since writing into a copy of x would count as a cast to its dtype.
    (columns,) = np.indices((x.shape[-1],))
    source = columns + 2 * pairs
    source[first], source[second] = columns[:pairs], columns[:pairs] + pairs
    return np.concatenate([*turned, x], axis=-1)[..., source]
