"""The product of two quantised matrices."""

from functools import partial
from typing import Any

from opref._families.linear_maps import values_of
from opref._families.plain import plain
from opref._ops.quantisation._blocks import BLOCK_RULE
from opref._ops.quantisation._calls import BLOCK_SIZE, NEGATIVE_BLOCK, arranged, typed
from opref._ops.quantisation._products import (
    EXACT_SUMS,
    as_matrix,
    check_entries,
    less_zero,
    scaled_product,
    shape_of,
)
from opref._ops.quantisation._saturating_pairs import pair_errors, saturating_pairs
from opref.declare import (
    FLOATS,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Shape,
    Spec,
    Variant,
)
from opref.dimensions import Role
from opref.dtypes import is_float

_CODES, _SCALES, _ZEROS = (-240, 240), (2**-8, 2**-5), (-130, 130)
_ROLES: dict[str, Role] = {"K": "reduced"}
_BY_128, _BY_32 = "(K+127)//128", "(K+31)//32"
_FORMS = tuple(
    Form(f"M K, K N, {rest}", roles=_ROLES, name=name, attrs={"block_size": size} if size else {})
    for name, rest, size in (
        ("tokens", "M 1, 1 N, None, None, None", 0),
        ("tensor", "(), (), None, None, N", 0),
        ("zeros", "M, N, M, N, N", 0),
        ("tiles", f"M {_BY_128}, {_BY_128} (N+127)//128, None, None, None", 128),
        ("blocks", f"M {_BY_32}, {_BY_32} N, None, None, None", 32),
        ("unscaled", "None, None, None, None, None", 0),
    )
)
_NO_ZEROS = "int8 int8"  # float codes have none
_SIGNATURES = (
    *typed("out_dtype", "int8 int8 float32 float32 int8 int8 T -> T", T=FLOATS),
    *typed("out_dtype", "int8 int8 float32 float32 int8 int8 float32 -> T", T=FLOATS[1:]),
    *typed("out_dtype", "uint8 int8 float32 float32 uint8 int8 float32 -> float32"),
    *typed(
        "out_dtype",
        "A int8 float32 float32 A int8 int32 -> T",
        A=("int8", "uint8"),
        T=(*FLOATS, "int32"),
    ),
    *(
        signature
        for codes in (
            "float8_e4m3fn float8_e4m3fn float32 float32",
            "float8_e5m2 float8_e4m3fn float32 float32",
            "float8_e4m3fnuz float8_e4m3fnuz float32 float32",
            "float8_e4m3fn float8_e4m3fn float8_e8m0 float8_e8m0",
            "float4_e2m1 float4_e2m1 float8_e8m0 float8_e8m0",
            "float4_e2m1 float4_e2m1 float8_e4m3fn float8_e4m3fn",
        )
        for signature in typed("out_dtype", f"{codes} {_NO_ZEROS} T -> T", T=FLOATS, optional=True)
    ),
)


def _shapes(a: Spec, b: Spec, *more: Spec | None, block_size: int, **_: Any) -> list[Shape]:
    scale_a, scale_b, zero_a, zero_b, bias = more
    if not (len(a.shape) == len(b.shape) == 2 and a.shape[1] == b.shape[0]):
        raise Refused(f"a and b must be (M, K) and (K, N), but are {a.shape} and {b.shape}")
    rows = {"scale_a": shape_of(scale_a), "zero_a": shape_of(zero_a)}
    columns = {"scale_b": shape_of(scale_b), "zero_b": shape_of(zero_b)}
    check_entries(a.shape, b.shape, block_size, rows, columns)
    if is_float(a.dtype) and (zero_a or zero_b):
        raise Refused(f"codes of {a.dtype} have no zero points")
    if bias and bias.shape != b.shape[1:]:
        raise Refused(f"bias is {bias.shape}, but a row of the product is {b.shape[1:]}")
    blocks = as_matrix(rows["scale_a"] or (), 0)[1], as_matrix(columns["scale_b"] or (), 1)[0]
    if bias and not is_float(bias.dtype) and blocks != (1, 1):
        raise Refused("an int32 bias has no scale where a sum has several blocks")
    return [(a.shape[0], b.shape[1])]


def _product(
    a: Any,
    b: Any,
    *more: Any,
    block_size: int,
    short: int | None = None,
    errors: Any = None,
    **_: Any,
) -> Any:
    scale_a, scale_b, zero_a, zero_b, bias = more
    a, b = less_zero(a, zero_a, 0, block_size), less_zero(b, zero_b, 1, block_size)
    return scaled_product(a, b, scale_a, scale_b, bias, block_size, short, errors)


def _paired(a: Any, b: Any, *more: Any, call: Call, **attrs: Any) -> Any:
    errors = pair_errors(values_of(a), values_of(b), call, ("a", "b"))
    return _product(a, b, *more, errors=errors, **attrs)


@plain(
    Input("a", "Codes, of shape (M, K).", domain=_CODES),
    Input("b", "Codes, of shape (K, N).", domain=_CODES),
    Input("scale_a", "For the tensor, each row or each block.", optional=True, domain=_SCALES),
    Input("scale_b", "For the tensor, each column or each block.", optional=True, domain=_SCALES),
    Input("zero_a", "The code of 0 in a, laid out as a scale is.", optional=True, domain=_ZEROS),
    Input("zero_b", "The code of 0 in b, likewise.", optional=True, domain=_ZEROS),
    Input("bias", "Of shape (N,).", optional=True, domain=(-100, 100)),
    outputs=[Output("y", "Of shape (M, N).")],
    signatures=_SIGNATURES,
    shapes=_shapes,
    arrange=arranged(_FORMS),
    forms=_FORMS,
    reduces=lambda _: {"a": (1,), "b": (0,)},
    attrs=(
        Attr("out_dtype", "dtype", "float32", "Of y. To int32, a scaled sum is rounded."),
        BLOCK_SIZE,
    ),
    refusals=(NEGATIVE_BLOCK,),
    family="matmul",
    quantises=True,
    formula=(
        "p = (a - zero_a) @ (b - zero_b), over each block\n"
        "y = (p + bias) * scale_a * scale_b if bias is integer,\n"
        "else sum(p * scale_a * scale_b for each block) + bias"
    ),
    bound=f"{EXACT_SUMS} Float codes have the bound of any sum in float32.",
    constraints=(
        "A scale or a zero point is a scalar, a matrix, or of rank 1 and runs along M or N.",
        BLOCK_RULE,
        "If both scales cut K into blocks, those are the same, and a bias is then a float.",
        "Float codes have no zero points.",
    ),
    variants=(
        Variant(
            "short_accumulator",
            "Sums of float codes keep 13 fraction bits, as on the tensor cores of Ada and Hopper.",
            partial(_product, short=0),
        ),
        Variant(
            "promoted_accumulator",
            "Likewise, but each 128 products are then added to a float32 sum.",
            partial(_product, short=128),
        ),
        saturating_pairs(_paired, "Nor do sums that are cut into blocks."),
    ),
    example=Example(([[1, 2], [3, 4]], [[5, 6], [7, 8]], [0.5, 0.25], [1, 2], None, None, [0, 1])),
)
def scaled_matmul(a: Any, b: Any, *more: Any, **attrs: Any) -> Any:
    """Multiply two matrices of codes, and apply their scales and a bias.

    An absent scale is 1, so with the out_dtype int32 this is the plain product of integers. As in
    CANN, an int32 bias is added before the scales, and a float bias after them. The block scales of
    MX and NVFP4 are taken in their linear layout. An empty sum is 0, which leaves the bias.
    """
    return _product(a, b, *more, **attrs)
