"""ONNX's two products of quantised tensors, which broadcast as numpy's does."""

import math
from functools import partial
from typing import Any

import numpy as np

from opref._families.linear_maps import values_of
from opref._families.plain import plain
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import CODES, SATURATE, centred, code_limits, encoded
from opref._ops.quantisation._products import EXACT_SUMS, summed
from opref._ops.quantisation._saturating_pairs import pair_errors, saturating_pairs
from opref.declare import Call, Example, Form, Input, Output, Refused, Shape, Spec, signatures
from opref.dtypes import is_float, widen

_CODES, _SCALES, _ZEROS = (-255, 255), (2**-8, 2**-5), (-130, 130)
_BYTES = ("uint8", "int8")
_SHAPES = (
    "The last two axes hold the matrices, and the others broadcast. A tensor of rank 1 is one row "
    "on the left and one column on the right, which the result then lacks.",
    "A scale or a zero point has one element; or one for each row on the left, as (M,) or "
    "(..., M, 1); or one for each column on the right, as (N,) or (..., 1, N).",
)


def _forms(pattern: str) -> tuple[Form, ...]:
    """`pattern` orders a, b, and the entries for their rows and columns."""
    calls = (
        ("tensor", "M K", "K N", "()", "()"),
        ("columns", "... M K", "K N", "1", "N"),
        ("rows", "M K", "K N", "M", "N"),
        ("batched", "B H M K", "B H K N", "()", "()"),
        ("broadcast", "B H M K", "B 1 K N", "B H M 1", "B 1 1 N"),
        ("vector", "K", "K N", "()", "()"),
    )
    forms = []
    for name, a, b, rows, columns in calls:
        roles: Any = {"K": "reduced"} | (dict.fromkeys("BH", "batch") if "B" in a else {})
        forms.append(Form(pattern.format(a=a, b=b, r=rows, c=columns), roles=roles, name=name))
    return tuple(forms)


def _entries(given: Shape, axis: int) -> Shape:
    """The shape in which a scale or a zero point broadcasts. `axis` is -2 for rows."""
    if math.prod(given) == 1:
        return ()
    return (*given, 1) if len(given) == 1 and axis == -2 else given


def _product_shape(a: Spec, b: Spec, rows: dict[str, Any], columns: dict[str, Any]) -> Shape:
    both = f"a is {a.shape} and b is {b.shape}"
    if not (a.shape and b.shape and a.shape[-1] == b.shape[-2:][0]):
        raise Refused(f"{both}, but a must have as many columns as b has rows")
    for matrix, axis, given in ((a.shape, -2, rows), (b.shape, -1, columns)):
        most = list(matrix)
        most[-3 - axis if len(matrix) > 1 else 0] = 1  # along the sum
        for name, spec in given.items():
            entries = _entries(spec.shape, axis) if spec else ()
            pairs = zip(entries[::-1], most[::-1], strict=False)
            if len(entries) > len(most) or any(n not in (1, m) for n, m in pairs):
                raise Refused(f"{name} is {spec.shape}, which does not broadcast to {tuple(most)}")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise Refused(f"{both}, whose leading axes must broadcast") from None
    return (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])


def _laid(entries: Any, axis: int) -> Any:
    return None if entries is None else entries.reshape(_entries(entries.shape, axis))


def _matrices(a: Any, b: Any) -> tuple[Any, Any]:
    """With an axis for the rows and one for the columns, even of a vector."""
    return a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b


def _sums(a: Any, b: Any, zero_a: Any, zero_b: Any, errors: Any = None) -> Any:
    return summed(*_matrices(centred(a, _laid(zero_a, -2)), centred(b, _laid(zero_b, -1))), errors)


def _pair_errors(a: Any, b: Any, call: Call) -> Any:
    return pair_errors(*_matrices(values_of(a), values_of(b)), call, ("a", "b"))


def _paired_sums(a: Any, b: Any, zero_a: Any, zero_b: Any, *, call: Call) -> Any:
    return _sums(a, b, zero_a, zero_b, _pair_errors(a, b, call)).reshape(call.outputs[0].shape)


def _folds(call: Call) -> dict[str, tuple[int, ...]]:
    ranks = {n: len(x.shape) for n, x in zip(call.inputs.labels, call.inputs, strict=True) if x}
    return {"a": (ranks["a"] - 1,), "b": (max(ranks["b"] - 2, 0),)}


_INTEGER_FORMS = (
    Form("M K, K N, None, None", roles={"K": "reduced"}),
    *_forms("{a}, {b}, {r}, {c}"),
)


@plain(
    Input("a", "Codes, of shape (..., M, K).", domain=_CODES),
    Input("b", "Codes, of shape (..., K, N).", domain=_CODES),
    Input("a_zero_point", "The code of 0 in a.", optional=True, domain=_ZEROS),
    Input("b_zero_point", "The code of 0 in b.", optional=True, domain=_ZEROS),
    outputs=[Output("y", "Of shape (..., M, N).")],
    signatures=signatures("A B A B -> int32", A=_BYTES, B=_BYTES[::-1]),
    shapes=lambda a, b, za, zb: [_product_shape(a, b, {"a_zero_point": za}, {"b_zero_point": zb})],
    arrange=arranged(_INTEGER_FORMS),
    forms=_INTEGER_FORMS,
    reduces=_folds,
    family="matmul",
    formula="y = (a - a_zero_point) @ (b - b_zero_point)",
    bound=EXACT_SUMS,
    variants=(saturating_pairs(_paired_sums),),
    constraints=_SHAPES,
    example=Example(([[255, 255], [1, 2]], [[127, 1], [127, -1]], None, None)),
)
def matmul_integer(a: Any, b: Any, a_zero_point: Any, b_zero_point: Any, *, call: Call) -> Any:
    """Multiply two stacks of 8-bit matrices exactly.

    A kernel that adds pairs of products in 16 bits, as one instruction of x86 does, fails.
    An empty sum is 0.
    """
    return _sums(a, b, a_zero_point, b_zero_point).reshape(call.outputs[0].shape)


def _linear_shapes(a: Spec, *more: Spec) -> list[Shape]:
    a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point = more
    if y_scale.size != 1 or y_zero_point.size != 1:
        raise Refused("y_scale and y_zero_point must each have one element")
    rows = {"a_scale": a_scale, "a_zero_point": a_zero_point}
    return [_product_shape(a, b, rows, {"b_scale": b_scale, "b_zero_point": b_zero_point})]


def _values(*operands: Any, errors: Any = None) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero = operands
    return _sums(a, b, a_zero, b_zero, errors) * _laid(a_scale, -2) * _laid(b_scale, -1)


def _requantised(*inputs: Any, call: Call, paired: bool = False) -> Any:
    *operands, y_scale, y_zero_point = inputs
    errors = _pair_errors(operands[0], operands[3], call) if paired else None
    quotient = _values(*operands, errors=errors) / y_scale.reshape(())
    codes = encoded(quotient, call.outputs[0].dtype, y_zero_point.reshape(()))
    return codes.reshape(call.outputs[0].shape)


def _faded(b: Any, zero: Any) -> Any:
    """Each column a little nearer to its zero point than the one before."""
    zero = _laid(widen(zero), -1)
    return np.rint(zero + (widen(b) - zero) * np.linspace(1, 0.25, b.shape[-1])).astype(b.dtype)


def _calibrated(call: Call, inputs: list[Any], _: np.random.Generator) -> list[Any]:
    """y_scale is drawn relative to the scale at which few results would saturate."""
    dtype = call.outputs[0].dtype
    if is_float(dtype):  # its zero points only name the dtype
        inputs = [np.zeros_like(x) if i in (2, 5, 7) else x for i, x in enumerate(inputs)]
    with np.errstate(all="ignore"):
        values = _values(*map(widen, inputs[:6]))
        # Long sums of codes that lie off their zero points would all get the same few codes.
        crowded = values.size and 0 < np.ptp(values) < np.abs(values).max() / 8
        if crowded and inputs[3].ndim > 1 and not is_float(dtype):
            inputs = [*inputs[:3], _faded(inputs[3], inputs[5]), *inputs[4:]]
            values = _values(*map(widen, inputs[:6]))
        usual = np.abs(values).max(initial=0, where=np.isfinite(values))
        low, high = code_limits(dtype)
        fitted = widen(inputs[6]) * (usual or 1) / ((high - low) / 2)
        zero = inputs[7]
        if dtype == "uint8" and 2 * np.count_nonzero(values < 0) > values.size:
            zero = zero | 128  # or most results would saturate at 0
        return [*inputs[:6], fitted.astype(inputs[6].dtype), zero]


_LINEAR_FORMS = _forms("{a}, {r}, {r}, {b}, {c}, {c}, (), ()")


@plain(
    Input("a", "Codes, of shape (..., M, K).", domain=_CODES),
    Input("a_scale", "The scale of a.", domain=_SCALES),
    Input("a_zero_point", "The code of 0 in a.", domain=_ZEROS),
    Input("b", "Codes, of shape (..., K, N).", domain=_CODES),
    Input("b_scale", "The scale of b.", domain=_SCALES),
    Input("b_zero_point", "The code of 0 in b.", domain=_ZEROS),
    Input("y_scale", "One number.", domain=(0.9, 1.5)),
    Input("y_zero_point", "One code, which has the dtype of y.", domain=(-30, 30)),
    outputs=[Output("y", "Codes, of shape (..., M, N).")],
    signatures=(
        *signatures("A S A A S A S A -> A", A=_BYTES, S=("float32", "float16")),
        *signatures("uint8 float32 uint8 int8 float32 int8 float32 uint8 -> uint8"),
        *signatures("A float32 A A float32 A float32 A -> A", A=("float8_e4m3fn",)),
    ),
    shapes=_linear_shapes,
    arrange=arranged(_LINEAR_FORMS),
    forms=_LINEAR_FORMS,
    reduces=_folds,
    prepare=_calibrated,
    variants=(saturating_pairs(partial(_requantised, paired=True)),),
    family="matmul",
    quantises=True,
    formula=(
        "v = (a - a_zero_point) @ (b - b_zero_point) * a_scale * b_scale / y_scale\n"
        f"{SATURATE}\n"
        "y = saturate(rint(v) + y_zero_point) if y is integer, else saturate(v + y_zero_point)"
    ),
    bound=f"{EXACT_SUMS} {CODES}",
    constraints=(*_SHAPES, "y_scale and y_zero_point have one element."),
    example=Example(([[10, 20]], 0.5, 10, [[1, 2], [3, 200]], 0.25, 0, 0.5, 100)),
)
def qlinear_matmul(a: Any, *more: Any, call: Call) -> Any:
    """Multiply two stacks of quantised matrices, and quantise the product.

    An empty sum gives y_zero_point.
    """
    return _requantised(a, *more, call=call)
