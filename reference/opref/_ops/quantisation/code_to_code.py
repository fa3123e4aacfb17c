"""The steps of an int8 model that take codes and give codes, each at a scale of its own."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from opref._families.elementwise import broadcast_shape
from opref._families.general import Declarer, Details
from opref._families.linear_maps import values_of
from opref._families.marks import unspecified
from opref._families.plain import plain
from opref._ops._axes import axis_of
from opref._ops._gates import sigmoid
from opref._ops._gemm import check_addend, product_shape
from opref._ops.quantisation._calls import arranged
from opref._ops.quantisation._codes import CODES, centred, encoded
from opref._ops.quantisation._saturating_pairs import pair_errors, saturating_pairs
from opref.declare import (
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
    signatures,
)

_BYTES = ("uint8", "int8")
_ONE_VALUE = "Each scale and each zero point has one element."
_STORED = """\
y = saturate(v / y_scale + y_zero_point)
saturate(t) = the nearest value to t in the range of y"""
_BOUND = f"{CODES} A tie may go either way, since kernels add the zero point before or after."


def _scale_inputs(name: str, scales: tuple[float, float] = (2**-6, 2**-4)) -> tuple[Input, Input]:
    return (
        Input(f"{name}_scale", f"The step between codes of {name}.", domain=scales),
        Input(f"{name}_zero_point", "The code of 0.", domain=(-128, 255)),
    )


def _code_inputs(name: str) -> tuple[Input, ...]:
    return Input(name, "Codes.", domain=(-128, 255)), *_scale_inputs(name)


def _meaning(name: str) -> str:
    return f"{name.upper()} = ({name} - {name}_zero_point) * {name}_scale"


def _check_single(*specs: Spec) -> None:
    if shapes := [spec.shape for spec in specs if spec.size != 1]:
        raise Refused(f"a scale or a zero point is {shapes[0]}, but must have one element")


def _values(codes: Any, scale: Any, zero: Any) -> Any:
    """Multiplied out, as in kernels that fold the zero points into one constant."""
    return centred(codes) * scale.reshape(()) - centred(zero).reshape(()) * scale.reshape(())


def _codes(values: Any, scale: Any, zero: Any, call: Call) -> Any:
    quotient = values / scale.reshape(()) + centred(zero).reshape(())
    # A rounding that changes nothing else keeps a tie from counting as exact.
    return encoded(quotient * 3 / 3, call.outputs[0].dtype)


def _recentred(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Mostly moves the zero points near the middle of the codes, or most results would saturate."""
    if rng.random() < 1 / 8:
        return inputs
    middle = {"uint8": 128, "int8": 0}
    return [
        middle[spec.dtype] - 16 + x.astype(int) % 32 if spec and "zero" in part.name else x
        for part, spec, x in zip(call.inputs.parts, call.inputs, inputs, strict=True)
    ]


def _declare(
    operands: Sequence[str],
    shapes: Any,
    calls: tuple[Form, ...],
    value: str,
    y_scales: tuple[float, float],
    **details: Unpack[Details],
) -> Declarer:
    details["forms"], details["bound"], details["quantises"] = calls, _BOUND, True
    details["prepare"] = _recentred
    details["formula"] = "\n".join([*map(_meaning, operands), f"v = {value}", _STORED])
    details["constraints"] = (*details.get("constraints", ()), _ONE_VALUE)
    return plain(
        *(part for name in operands for part in _code_inputs(name)),
        *_scale_inputs("y", y_scales),
        outputs=[Output("y", "Codes.")],
        signatures=signatures("Q float32 Q " * len(operands) + "float32 Q -> Q", Q=_BYTES),
        shapes=shapes,
        arrange=arranged(calls),
        family="quantisation",
        **details,
    )


def _binary_shapes(a: Spec, *others: Any) -> list[Shape]:
    a_scale, a_zero, b, *rest = others
    _check_single(a_scale, a_zero, *rest)
    return [broadcast_shape({"a": a, "b": b})]


def _binary(value: str, y_scales: tuple[float, float]) -> Declarer:
    forms = (
        Form("... N, (), (), ... N, (), (), (), ()"),
        Form("M C N, (), (), C 1, (), (), (), ()", name="channels"),
        Form("... N, (), (), (), (), (), (), ()", name="number"),
    )
    return _declare(
        "ab",
        _binary_shapes,
        forms,
        value,
        y_scales,
        constraints=("a and b broadcast together as in numpy.",),
        example=Example(([10, 20, 200], 0.5, 10, [4, 3, 90], 1, 0, 1, 5)),
    )


@_binary("A + B", (2**-4, 2**-2))
def quantized_add(*inputs: Any, call: Call) -> Any:
    """Add two tensors of codes, as a residual connection of an int8 model does."""
    return _codes(_values(*inputs[:3]) + _values(*inputs[3:6]), inputs[6], inputs[7], call)


@_binary("A * B", (2**-2, 1))
def quantized_mul(*inputs: Any, call: Call) -> Any:
    """Multiply two tensors of codes, as a gate of an int8 model does."""
    return _codes(_values(*inputs[:3]) * _values(*inputs[3:6]), inputs[6], inputs[7], call)


def _unary_shapes(x: Spec, *others: Spec, **_: Any) -> list[Shape]:
    _check_single(*others)
    return [x.shape]


def _unary(value: str, y_scales: tuple[float, float], *attrs: Attr) -> Declarer:
    forms = (Form("... N, (), (), (), ()"),)
    example = Example(([0, 100, 130], 0.0625, 100, y_scales[1], 5))
    return _declare("x", _unary_shapes, forms, value, y_scales, attrs=attrs, example=example)


@_unary("sigmoid(X)", (2**-8, 2**-6))
def quantized_sigmoid(*inputs: Any, call: Call) -> Any:
    """Take the sigmoid of a tensor of codes."""
    return _codes(sigmoid(_values(*inputs[:3])), inputs[3], inputs[4], call)


@_unary(
    "X if X > 0, else alpha * X",
    (2**-6, 2**-4),
    Attr("alpha", "float", 0.01, "The slope below zero.", samples=(0.3,)),
)
def quantized_leaky_relu(*inputs: Any, alpha: float, call: Call) -> Any:
    """Scale the negative values of a tensor of codes."""
    x = _values(*inputs[:3])
    return _codes(np.where(x > 0, x, alpha * x), inputs[3], inputs[4], call)


def _softmax_shapes(x: Spec, *others: Spec, axis: int) -> list[Shape]:
    axis_of("axis", axis, len(x.shape))
    return _unary_shapes(x, *others)


def _softmax(*inputs: Any, axis: int, call: Call, whole_steps: bool = False) -> Any:
    x, x_scale, _, y_scale, y_zero = inputs
    z = centred(x) * x_scale.reshape(())
    e = np.exp(z - np.max(z, axis, keepdims=True, initial=-np.inf))
    p = e / e.sum(axis, keepdims=True)
    if whole_steps:
        steps = np.floor(1 / values_of(y_scale).astype(np.float32).reshape(()))
        p = p * steps * y_scale.reshape(())
    valid = (x_scale.reshape(()) > 0) & (y_scale.reshape(()) > 0)
    return unspecified(_codes(p, y_scale, y_zero, call), ~valid)


@_declare(
    "x",
    _softmax_shapes,
    (
        Form("... N, (), (), (), ()", roles={"N": "reduced"}),
        Form("K N, (), (), (), ()", "", {"K": "reduced"}, "columns", {"axis": 0}),
    ),
    "exp(X) / sum(exp(X)) along axis",
    (2**-8, 2**-6),
    attrs=(Attr("axis", "int", -1, "The axis along which the probabilities add up to 1."),),
    variants=(
        Variant(
            "whole_steps",
            "It multiplies by 1 / y_scale rounded down, which is the same for the usual 1 / 256.",
            partial(_softmax, whole_steps=True),
        ),
    ),
    example=Example(([90, 100, 130], 0.0625, 100, 2**-8, 0)),
)
def quantized_softmax(*inputs: Any, axis: int, call: Call) -> Any:
    """Take the softmax of a tensor of codes.

    The zero point of x cancels. The result is unspecified unless both scales are positive.
    """
    return _softmax(*inputs, axis=axis, call=call)


def _where_shapes(condition: Spec, a: Spec, *others: Spec) -> list[Shape]:
    a_scale, a_zero, b, *rest = others
    _check_single(a_scale, a_zero, *rest)
    return [broadcast_shape({"condition": condition, "a": a, "b": b})]


_WHERE_FORMS = (
    Form("... N, ... N, (), (), ... N, (), (), (), ()"),
    Form("M N, B M N, (), (), (), (), (), (), ()", name="mask"),
)


@plain(
    Input("condition", "True where a is taken."),
    *_code_inputs("a"),
    *_code_inputs("b"),
    *_scale_inputs("y", (2**-5, 2**-3)),
    outputs=[Output("y", "Codes.")],
    signatures=signatures("bool Q float32 Q Q float32 Q float32 Q -> Q", Q=_BYTES),
    shapes=_where_shapes,
    arrange=arranged(_WHERE_FORMS),
    forms=_WHERE_FORMS,
    prepare=_recentred,
    family="quantisation",
    quantises=True,
    formula=f"{_meaning('a')}\n{_meaning('b')}\nv = A if condition, else B\n{_STORED}",
    bound=_BOUND,
    constraints=("condition, a and b broadcast together as in numpy.", _ONE_VALUE),
    example=Example(([True, False], [10, 20], 0.5, 10, [4, 3], 1, 0, 1, 5)),
)
def quantized_where(condition: Any, *inputs: Any, call: Call) -> Any:
    """Choose between two tensors of codes, as the attention mask of an int8 model does."""
    chosen = np.where(condition, _values(*inputs[:3]), _values(*inputs[3:6]))
    return _codes(chosen, inputs[6], inputs[7], call)


def _pool_shapes(x: Spec, *others: Spec) -> list[Shape]:
    _check_single(*others)
    if len(x.shape) < 3 or not math.prod(x.shape[2:]):
        raise Refused(f"x is {x.shape}, but must have a batch, channels and some positions")
    return [(*x.shape[:2], *[1] * (len(x.shape) - 2))]


@_declare(
    "x",
    _pool_shapes,
    (
        Form("B C H W, (), (), (), ()", "H >= 1 and W >= 1", {"B": "batch", "W": "reduced"}),
        Form("B C W, (), (), (), ()", "W >= 1", {"B": "batch", "W": "reduced"}, "line"),
    ),
    "avg(X) over the axes after 1",
    (2**-5, 2**-4),
    constraints=("x has rank 3 or more, and its axes from 2 on are not empty.",),
    example=Example(([[[10, 20, 40]]], 0.5, 10, 1, 5)),
)
def quantized_global_avg_pool(x: Any, scale: Any, zero: Any, *stored: Any, call: Call) -> Any:
    """Average each channel of a tensor of codes. The sum of the codes is exact."""
    total = centred(x, zero.reshape(()))
    total = total.sum(tuple(range(2, x.ndim)), keepdims=True)
    return _codes(total * scale.reshape(()) / math.prod(x.shape[2:]), stored[0], stored[1], call)


_GEMM_FORMS = (
    Form("M K, (), (), K N, (), (), N, (), ()", roles={"K": "reduced"}),
    Form("M K, (), (), N K, N, N, None, (), ()", "", {"K": "reduced"}, "NT", {"transpose_b": True}),
)


def _gemm_shapes(a: Spec, *others: Any, transpose_a: bool, transpose_b: bool, **_: Any) -> Any:
    a_scale, a_zero, b, b_scale, b_zero, bias, *stored = others
    _check_single(a_scale, a_zero, *stored)
    m, n = product_shape({"a": a, "b": b}, transpose_a, transpose_b)
    if b_scale.shape not in ((), (1,), (n,)) or b_zero.size != b_scale.size:
        raise Refused(f"b_scale and b_zero_point must both have one element, or both {n}")
    check_addend("bias", bias, (m, n))
    return [(m, n)]


def _fitted(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Also widens y_scale with the number of terms."""
    inputs = _recentred(call, inputs, rng)
    terms = inputs[0].shape[0 if call.attrs["transpose_a"] else 1]
    with np.errstate(all="ignore"):
        return [*inputs[:7], inputs[7] * np.float32(2 ** (terms.bit_length() // 2)), inputs[8]]


def _gemm(*inputs: Any, alpha: float, call: Call, paired: bool = False, **flips: bool) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = inputs
    a, b = a.T if flips["transpose_a"] else a, b.T if flips["transpose_b"] else b
    total = centred(a, a_zero.reshape(())) @ centred(b, b_zero.reshape(-1))
    errors = pair_errors(values_of(a), values_of(b), call, ("a", "b")) if paired else None
    total = total if errors is None else total + errors
    total = total if bias is None else total + centred(bias)
    codes = _codes(total * (alpha * a_scale.reshape(()) * b_scale), y_scale, y_zero, call)
    return unspecified(codes, np.abs(total) >= 2**31)


@plain(
    *_code_inputs("a"),
    Input("b", "Codes.", domain=(-128, 255)),
    Input("b_scale", "For all of B, or for each column.", domain=(2**-6, 2**-4)),
    Input("b_zero_point", "Likewise.", domain=(-5, 5)),
    Input("bias", "Added to the exact sums.", optional=True, domain=(-3000, 3000)),
    *_scale_inputs("y", (2**-3, 2**-1)),
    outputs=[Output("y", "Codes.")],
    signatures=(
        *signatures("Q float32 Q int8 float32 int8 int32 float32 Q -> Q", Q=_BYTES),
        *signatures("Q float32 Q Q float32 Q int32 float32 Q -> Q", Q=_BYTES[:1]),
    ),
    shapes=_gemm_shapes,
    arrange=arranged(_GEMM_FORMS),
    forms=_GEMM_FORMS,
    prepare=_fitted,
    variants=(saturating_pairs(partial(_gemm, paired=True)),),
    attrs=(
        Attr("alpha", "float", 1.0, "A further factor.", samples=(0.7,)),
        Attr("transpose_a", "bool", False, "A is made of the transpose of a."),
        Attr("transpose_b", "bool", False, "B is made of the transpose of b."),
    ),
    family="quantisation",
    quantises=True,
    formula=(
        "A = a - a_zero_point, transposed if transpose_a\n"
        "B = b - b_zero_point, transposed if transpose_b\n"
        f"v = alpha * a_scale * b_scale * (A @ B + bias)\n{_STORED}"
    ),
    bound=f"{_BOUND} The sums are exact, and the result is unspecified where one is past int32.",
    constraints=(
        "A has as many columns as B has rows, and bias broadcasts to their product.",
        "The scales and zero points of a and y have one element.",
    ),
    example=Example(([[11, 12]], 0.5, 10, [[3], [4]], 0.25, 0, [5], 0.5, 100)),
)
def quantized_gemm(*inputs: Any, alpha: float, call: Call, **flips: bool) -> Any:
    """Multiply two matrices of codes and add a bias, as a dense layer of an int8 model does."""
    return _gemm(*inputs, alpha=alpha, call=call, **flips)
