"""The scaled matrix product of BLAS."""

from collections.abc import Iterator
from typing import Any

from opref._families.plain import plain
from opref._ops._gemm import check_addend, product_shape
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Sample,
    Shape,
    Spec,
    signatures,
)

_FIRST, _SECOND = "transpose_mat1", "transpose_mat2"
_FORMS = tuple(
    Form(shapes, roles={"K": "reduced"}, name=name, attrs=dict.fromkeys(flips, True))
    for name, shapes, *flips in (
        ("NN", "M K, K N, M N"),
        ("NT-row", "M K, N K, N", _SECOND),
        ("TN-column", "K M, K N, M 1", _FIRST),
    )
)


def _shapes(mat1: Spec, mat2: Spec, addend: Spec | None, **attrs: Any) -> list[Shape]:
    shape = product_shape({"mat1": mat1, "mat2": mat2}, attrs[_FIRST], attrs[_SECOND])
    check_addend("addend", addend, shape)
    return [shape]


def _calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 2:
        m, k = shape
        yield Sample((shape, (k, 7), (m, 7)))
        yield Sample((shape, (17, k), (17,)), {_SECOND: True})
        yield Sample((shape, (m, 5), (k, 1)), {_FIRST: True})
        yield Sample((shape, (3, m), ()), {_FIRST: True, _SECOND: True})
        yield Sample((shape, (k, 3), None))


def _summed(call: Call) -> dict[str, tuple[int, ...]]:
    return {"mat1": (1 - call.attrs[_FIRST],), "mat2": (int(call.attrs[_SECOND]),)}


@plain(
    Input("mat1", "A, of shape (M, K), or its transpose."),
    Input("mat2", "B, of shape (K, N), or its transpose."),
    Input("addend", "Added to the product. Absent, it counts as 0.", optional=True),
    outputs=[Output("y")],
    signatures=signatures("T T T -> T", T=FLOATS),
    shapes=_shapes,
    arrange=_calls,
    forms=_FORMS,
    reduces=_summed,
    family="matmul",
    attrs=(
        Attr("beta", "float", 1.0, "The factor of addend.", samples=(0.35, 0.0)),
        Attr("alpha", "float", 1.0, "The factor of the product.", samples=(-0.7,)),
        Attr(_FIRST, "bool", False, "A is the transpose of mat1."),
        Attr(_SECOND, "bool", False, "B is the transpose of mat2."),
    ),
    formula=(
        f"A = mat1, transposed if {_FIRST}\nB = mat2, transposed if {_SECOND}\n"
        "y = alpha * (A @ B) + beta * addend"
    ),
    constraints=("A has as many columns as B has rows, and addend broadcasts to their product.",),
    example=Example(([[1, 2], [3, 4]], [[5, 6], [7, 8]], [1, -1]), {"alpha": 0.5, "beta": 2}),
)
def blas_gemm(
    mat1: Array, mat2: Array, addend: Array | None, *, beta: float, alpha: float, **flips: bool
) -> Array:
    """Multiply two matrices, scale the product, and add a scaled tensor.

    With beta = 0, addend is not read, so its NaNs do not spread. An empty sum is 0, which
    leaves beta * addend.
    """
    y: Array = (mat1.T if flips[_FIRST] else mat1) @ (mat2.T if flips[_SECOND] else mat2) * alpha
    return y if addend is None or beta == 0 else y + beta * addend
