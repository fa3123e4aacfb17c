"""The scaled matrix product of BLAS, and its batched forms."""

from collections.abc import Iterator
from typing import Any

from opref._families.cube import has_own_steps, lowered, own_step, stored
from opref._families.general import Declarer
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
    Refused,
    Sample,
    Shape,
    Spec,
    signatures,
)
from opref.dimensions import Role

_FIRST, _SECOND = "transpose_mat1", "transpose_mat2"
_FORMS = tuple(
    Form(shapes, roles={"K": "reduced"}, name=name, attrs=dict.fromkeys(flips, True))
    for name, shapes, *flips in (
        ("NN", "M K, K N, M N"),
        ("NT-row", "M K, N K, N", _SECOND),
        ("TN-column", "K M, K N, M 1", _FIRST),
    )
)
_FACTORS = (
    Attr("beta", "float", 1.0, "The factor of addend.", samples=(0.35, 0.0)),
    Attr("alpha", "float", 1.0, "The factor of the product.", samples=(-0.7,)),
)


def _product(a: Any, b: Any) -> Any:
    return own_step(stored(lowered(a) @ lowered(b)))


def _scaled_sum(product: Any, addend: Any, beta: float, alpha: float) -> Any:
    y = product * alpha if alpha == 1 else own_step(product * alpha)
    if addend is None or beta == 0:
        return y
    return stored(y + own_step(beta * lowered(addend)))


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
        *_FACTORS,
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
) -> Any:
    """Multiply two matrices, scale the product, and add a scaled tensor.

    With beta = 0, addend is not read, so its NaNs do not spread. An empty sum is 0, which
    leaves beta * addend.
    """
    a, b = mat1.T if flips[_FIRST] else mat1, mat2.T if flips[_SECOND] else mat2
    return _scaled_sum(_product(a, b), addend, beta, alpha)


def _batched(*, summed: bool) -> Declarer:
    def shapes(addend: Spec, batch1: Spec, batch2: Spec, **_: Any) -> list[Shape]:
        a, b = batch1.shape, batch2.shape
        if not (len(a) == len(b) == 3 and (a[0], a[2]) == b[:2]):
            raise Refused(f"batch1 and batch2 are {a} and {b}, but must be (B, M, K) and (B, K, N)")
        shape = (*a[:2], b[2])[summed:]
        check_addend("addend", addend, shape)
        return [shape]

    def arrange(shape: Shape) -> Iterator[Sample]:
        if len(shape) == 2:
            shape = (3, *shape)
        if len(shape) == 3:
            (count, m, n), k = shape, 7
            for addend in (shape[summed:], (n,), (m, 1)):
                yield Sample((addend, (count, m, k), (count, k, n)))

    roles: dict[str, Role] = {"B": "reduced" if summed else "batch", "K": "reduced"}
    whole = "M N" if summed else "B M N"
    own = (0,) if summed else ()
    return plain(
        Input("addend", "It broadcasts to y."),
        Input("batch1", "Of shape (B, M, K)."),
        Input("batch2", "Of shape (B, K, N)."),
        outputs=[Output("y", f"Of shape ({whole.replace(' ', ', ')}).")],
        signatures=signatures("T T T -> T", T=FLOATS),
        shapes=shapes,
        arrange=arrange,
        forms=tuple(
            Form(f"{addend}, B M K, B K N", roles=roles, name=name)
            for name, addend in (("whole", whole), ("row", "N"))
        ),
        reduces=lambda _: {"batch1": (*own, 2), "batch2": (*own, 1)},
        family="matmul",
        attrs=_FACTORS,
        formula=(
            "y = alpha * sum(batch1[i] @ batch2[i] for each i) + beta * addend"
            if summed
            else "y[i] = alpha * (batch1[i] @ batch2[i]) + beta * addend[i]"
        ),
        constraints=("The two batches have one length, and do not broadcast.",),
        example=Example(([1, -1], [[[1, 2]], [[3, 4]]], [[[5, 6], [7, 8]]] * 2), {"beta": 2}),
    )


@_batched(summed=False)
def baddbmm(addend: Array, batch1: Array, batch2: Array, *, beta: float, alpha: float) -> Any:
    """Multiply two stacks of matrices, scale each product, and add a scaled tensor.

    With beta = 0, addend is not read. An empty sum is 0, which leaves beta * addend.
    """
    return _scaled_sum(_product(batch1, batch2), addend, beta, alpha)


@_batched(summed=True)
def addbmm(addend: Array, batch1: Array, batch2: Array, *, beta: float, alpha: float) -> Any:
    """Add up the products of two stacks of matrices, scale the sum, and add a scaled tensor.

    With beta = 0, addend is not read. An empty sum is 0, which leaves beta * addend.
    """
    (count, m, k), n = batch1.shape, batch2.shape[2]
    if has_own_steps():
        total = own_step(_product(batch1, batch2).sum(0))
    else:  # one long sum, in any order
        total = _product(batch1.swapaxes(0, 1).reshape(m, count * k), batch2.reshape(count * k, n))
    return _scaled_sum(total, addend, beta, alpha)
