"""The products of a mixture of experts, in which each row has a matrix of its own."""

from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._ops.linear._groups import (
    GROUPS,
    LIST_TYPE,
    RUNS,
    by_expert,
    ends_of,
    runs_of,
    valid_groups,
)
from opref._ops.quantisation._blocks import BLOCK_RULE
from opref._ops.quantisation._calls import BLOCK_SIZE, NEGATIVE_BLOCK, arranged, typed
from opref._ops.quantisation._codes import centred
from opref._ops.quantisation._products import EXACT_SUMS, check_entries, scaled_product
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Example,
    Form,
    Indices,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    signatures,
)

_INDICES = ("int32", "int64")
_ROWS = Output("y", "Of shape (T, N).", partial=True)
_BIAS = Input("bias", "For each expert, a row.", optional=True)
_LEFT_OVER = "Rows past the last group are unspecified, and need not be written."
_MOST_EXPERTS = {"E": 257}


def _affine(x: Any, w: Any, bias: Any, ends: Array | None) -> Any:
    def product(expert: int, rows: slice) -> Any:
        y = x[rows] @ w[expert]
        return y if bias is None else y + bias[expert]

    return by_expert(product, ends, (len(x), w.shape[2]))


@plain(
    Input("x", "The rows, sorted by expert."),
    Input("w", "For each expert, a matrix."),
    GROUPS,
    _BIAS,
    outputs=[_ROWS],
    signatures=signatures("T T I T -> T", I=_INDICES, T=FLOATS),
    shapes="T K, E K N, E, E N -> T N",
    forms=tuple(
        Form(f"T K, E K N, E, {bias} -> T N", "E >= 1", {"E": "group"}, name, largest=_MOST_EXPERTS)
        for name, bias in (("", "None"), ("bias", "E N"))
    ),
    roles={"E": "group"},
    largest=_MOST_EXPERTS,
    attrs=(LIST_TYPE,),
    prepare=valid_groups,
    family="matmul",
    formula=f"{RUNS}\ny[i] = x[i] @ w[k] + bias[k] for i in R(k)",
    bound=_LEFT_OVER,
    example=Example(
        ([[1, 2], [3, 4], [5, 6]], [[[1], [1]], [[9], [9]], [[1], [-1]]], [2, 2, 3], None)
    ),
)
def grouped_matmul(x: Any, w: Any, groups: Array, bias: Any, *, group_list_type: int) -> Any:
    """Multiply each run of rows by its expert's matrix.

    A run may be empty. CANN takes ends or counts, by the same attribute. For quantised operands,
    see scaled_grouped_matmul. An empty sum is 0, which leaves the bias.
    """
    return _affine(x, w, bias, ends_of(groups, group_list_type, len(x)))


@plain(
    Input("x", "The rows that grouped_matmul was given."),
    Input("dy", "The gradient of its result."),
    GROUPS,
    outputs=[Output("dw", "The gradient of each expert's matrix.")],
    signatures=signatures("T T I -> T", I=_INDICES, T=FLOATS),
    shapes="T K, T N, E -> E K N",
    roles={"E": "group"},
    largest=_MOST_EXPERTS,
    attrs=(LIST_TYPE,),
    prepare=valid_groups,
    family="matmul",
    formula=f"{RUNS}\ndw[k] = x[R(k)] transposed @ dy[R(k)]",
    example=Example(([[1, 2], [3, 4], [5, 6]], [[1], [1], [2]], [2, 2, 3])),
)
def grouped_matmul_grad(x: Any, dy: Any, groups: Array, *, group_list_type: int) -> Any:
    """Pass the gradient of grouped_matmul back to the experts' matrices.

    An expert without rows has an empty sum: zeros, which must be written. Rows past the last group
    count for nothing, whatever they hold. The gradient of x is grouped_matmul of dy and the
    transposed matrices.
    """
    if (ends := ends_of(groups, group_list_type, len(x))) is None:
        return unspecified(np.zeros((len(groups), x.shape[1], dy.shape[1])), True)
    nothing = np.zeros((x.shape[1], dy.shape[1]))
    return np.stack([x[r].T @ dy[r] if r.stop > r.start else nothing for r in runs_of(ends)])


_SCALES = (2**-8, 2**-5)
_SCALED_FORMS = tuple(
    Form(
        f"T K, E K N, E, {rest}",
        "E >= 1",
        {"K": "reduced", "E": "group"},
        name,
        {"block_size": 128} if name == "tiles" else {},
        largest=_MOST_EXPERTS,
    )
    for name, rest in (
        ("tokens", "T, E N, None"),
        ("tensor", "(), E, E N"),
        ("tiles", "T (K+127)//128, E (K+127)//128 (N+127)//128, None"),
    )
)


def _scaled_shapes(x: Spec, w: Spec, groups: Spec, *more: Any, **attrs: Any) -> list[Shape]:
    scale_x, scale_w, bias = more
    if not (len(x.shape) == 2 and len(w.shape) == 3 and x.shape[1] == w.shape[1] and w.shape[0]):
        raise Refused(f"x and w must be (T, K) and (E, K, N), but are {x.shape} and {w.shape}")
    experts, _, width = w.shape
    if groups.shape != (experts,) or scale_w.shape[:1] != (experts,):
        raise Refused(f"groups and scale_w must have an entry for each of the {experts} experts")
    if len(scale_x.shape) == 2 and scale_x.shape[0] not in (1, x.shape[0]):
        raise Refused(f"scale_x is {scale_x.shape}, but its blocks cannot span rows")
    if len(scale_x.shape) == 1 and scale_x.size not in (1, x.shape[0]):
        raise Refused(f"scale_x is {scale_x.shape}, but x has {x.shape[0]} rows")
    rows, columns = {"scale_x": scale_x.shape}, {"scale_w": scale_w.shape[1:]}
    check_entries(x.shape, w.shape[1:], attrs["block_size"], rows, columns)
    if bias and bias.shape != (experts, width):
        raise Refused(f"bias is {bias.shape}, but must be {(experts, width)}")
    return [(x.shape[0], width)]


@plain(
    Input("x", "Codes, of shape (T, K), sorted by expert.", domain=(-240, 240)),
    Input("w", "Codes, of shape (E, K, N).", domain=(-240, 240)),
    GROUPS,
    Input("scale_x", "For the tensor, each row, or blocks of each row.", domain=_SCALES),
    Input("scale_w", "For each expert, a scale_b of scaled_matmul.", domain=_SCALES),
    _BIAS,
    outputs=[_ROWS],
    signatures=typed(
        "out_dtype", "Q Q int32 float32 float32 T -> T", Q=("int8", "float8_e4m3fn"), T=FLOATS
    ),
    shapes=_scaled_shapes,
    arrange=arranged(_SCALED_FORMS),
    forms=_SCALED_FORMS,
    reduces=lambda _: {"x": (1,), "w": (1,)},
    attrs=(
        LIST_TYPE,
        Attr("out_dtype", "dtype", "float32", "Of y."),
        BLOCK_SIZE,
    ),
    refusals=(NEGATIVE_BLOCK,),
    prepare=valid_groups,
    family="matmul",
    quantises=True,
    formula=f"{RUNS}\ny[i] = (x[i] * scale_x[i]) @ (w[k] * scale_w[k]) + bias[k] for i in R(k)",
    bound=f"{EXACT_SUMS} {_LEFT_OVER}",
    constraints=("There is one expert or more.", BLOCK_RULE),
    example=Example(([[1, 2], [3, 4]], [[[1], [1]], [[1], [-1]]], [1, 2], [0.5, 2], [1, 4], None)),
)
def scaled_grouped_matmul(x: Any, w: Any, groups: Array, *more: Any, **attrs: Any) -> Any:
    """Multiply each run of quantised rows by its expert's quantised matrix.

    It is grouped_matmul, with scaled_matmul for each product. An empty sum is 0.
    """
    scale_x, scale_w, bias = more
    by_row = scale_x.shape[:1] == (len(x),)

    def product(expert: int, rows: slice) -> Any:
        scales = scale_x[rows] if by_row else scale_x, scale_w[expert]
        term = None if bias is None else bias[expert]
        return scaled_product(
            centred(x[rows]), centred(w[expert]), *scales, term, attrs["block_size"]
        )

    ends = ends_of(groups, attrs["group_list_type"], len(x))
    return by_expert(product, ends, (len(x), w.shape[2]))


@plain(
    Input("x", "The tokens, in any order."),
    Input("w", "For each expert, a matrix."),
    Input("experts", "For each token, those that it goes to.", holds=Indices("E")),
    _BIAS,
    outputs=[Output("y", "For each token, a row from each of its experts.")],
    signatures=signatures("T T I T -> T", I=_INDICES, T=FLOATS),
    shapes="T K, E K N, T S, E N -> T S N",
    roles={"S": "group"},
    largest={**_MOST_EXPERTS, "S": 17},
    family="matmul",
    formula="k = experts[i, j]\ny[i, j] = x[i] @ w[k] + bias[k]",
    example=Example(([[1, 2], [3, 4]], [[[1], [1]], [[1], [-1]]], [[0, 1], [1, 1]], None)),
)
def indexed_matmul(x: Any, w: Any, experts: Array, bias: Any) -> Any:
    """Multiply each token by the matrices of the experts that it names.

    It is grouped_matmul without the sorting, as ONNX's GroupedMatMul is. An empty sum is 0.
    """
    order = np.argsort(experts, axis=None, kind="stable")
    ends = np.bincount(experts.ravel(), minlength=len(w)).cumsum()
    rows = _affine(x[order // max(experts.shape[1], 1)], w, bias, ends)
    return rows[np.argsort(order)].reshape(*experts.shape, w.shape[2])
