"""The shape rules of products of matrices, either perhaps transposed, plus a tensor."""

import numpy as np

from opref._families.elementwise import broadcast_shape
from opref.declare import Refused, Shape, Spec


def product_shape(matrices: dict[str, Spec], flip_a: bool, flip_b: bool) -> Shape:
    """`matrices` has the two factors by name."""
    a, b = (spec.shape for spec in matrices.values())
    if len(a) != 2 or len(b) != 2:
        raise Refused(f"{' and '.join(matrices)} must have rank 2, but are {a} and {b}")
    m, columns = a[::-1] if flip_a else a
    rows, n = b[::-1] if flip_b else b
    if columns != rows:
        raise Refused(f"A has {columns} columns, but B has {rows} rows")
    return m, n


def check_addend(name: str, addend: Spec | None, shape: Shape) -> None:
    if addend and broadcast_shape({name: addend, "y": Spec(shape, addend.dtype)}) != shape:
        raise Refused(f"{name} is {addend.shape}, but must broadcast to {shape}")


def flipped(shape: Shape, flip: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if flip else shape


def stacked_shape(a: Shape, b: Shape, bias: Spec | None) -> Shape:
    """Of the product of two stacks of matrices, whose leading axes broadcast."""
    if a[-1] != b[-2]:
        raise Refused(f"A has {a[-1]} columns, but B has {b[-2]} rows")
    try:
        batch = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise Refused(f"the batch shapes {a[:-2]} and {b[:-2]} must broadcast") from None
    row = (*batch, 1, b[-1])
    if bias is not None and not (
        bias.shape[-1:] == row[-1:]
        and len(bias.shape) <= len(row)
        and all(n in (1, m) for n, m in zip(bias.shape[::-1], row[::-1], strict=False))
    ):
        raise Refused(f"bias is {bias.shape}, but must broadcast to {row} and end in {b[-1]}")
    return (*batch, a[-2], b[-1])
