"""The shape rule of a product of two matrices, either perhaps transposed, plus a tensor."""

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
