"""Operators that convert, join, pick or draw elements."""

from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand, constant
from opconform._mappings.onnx.record import OnnxOperator


def _cast_variant(to: str, saturate: int, round_mode: str) -> str | None:
    """`saturate` is for the float8 types alone, and `round_mode` for float8_e8m0."""
    if to == "float8_e8m0" and round_mode != "nearest":
        need(saturate and round_mode == "up", f"it cannot take round_mode={round_mode}")
        return "saturating_powers_up"
    return "saturating" if saturate and to.startswith("float8") else None


def _cast(variant: str | None) -> OnnxOperator:
    def to_call(x: Operand, *, out: list[Operand], saturate: int, round_mode: str) -> Arguments:
        need(_cast_variant(out[0].dtype, saturate, round_mode) == variant, "it rounds otherwise")
        return Arguments([x], out, dst_type=out[0].dtype)

    def to_node(x: Operand, *, out: list[Operand], dst_type: str) -> Arguments:
        saturate = bool(variant) or not dst_type.startswith("float8")
        nearest = dst_type == "float8_e8m0" and variant != "saturating_powers_up"
        mode = "nearest" if nearest else None
        return Arguments([x], out, to=dst_type, saturate=saturate, round_mode=mode)

    return OnnxOperator(
        "Cast",
        "cast",
        irrelevant=["to"],
        variant=variant,
        to_call=to_call,
        to_node=to_node,
        runs=variant is None,
    )


def _transpose_call(x: Operand, *, out: list[Operand], perm: tuple[int, ...] | None) -> Arguments:
    return Arguments([x, list(range(x.ndim))[::-1] if perm is None else list(perm)], out)


def _transpose_node(x: Operand, perm: Operand, *, out: list[Operand]) -> Arguments:
    return Arguments([x], out, perm=[axis % x.ndim for axis in perm.value.tolist()] or None)


def _uniform_call(
    x: Operand, *, out: list[Operand], low: float, high: float, **_: object
) -> Arguments:
    """The output's dtype says what `dtype` does, and the case has a seed of its own."""
    return Arguments([x.astype(out[0].dtype)], out, low=low, high=high)


def _top_k_call(
    x: Operand, k: Operand, *, out: list[Any], axis: int, largest: int, sorted: int
) -> Arguments:
    attrs = {"axis": axis, "largest": largest, "sorted": sorted}
    return Arguments([x], out, k=k.value.item(), stable=True, **attrs)


def _top_k_node(
    x: Operand, *, out: list[Any], k: int, axis: int, largest: bool, sorted: bool, stable: bool
) -> Arguments:
    need(x.ndim, "gives a scalar no axis")
    return Arguments([x, [k]], out, axis=axis, largest=largest, sorted=sorted)


def _dropout_call(
    x: Operand, ratio: Any, training_mode: Any, *, out: list[Any], opset: int
) -> Arguments:
    out = out if opset >= 10 else out[:1]  # the mask had x's dtype, and no meaning in inference
    training = bool(training_mode and training_mode.value.item())
    return Arguments([x], out, p=ratio.value.item() if ratio else None, training=training)


def _dropout_node(x: Operand, *, out: list[Any], p: float, training: bool) -> Arguments:
    need(p < 1, "takes a ratio below 1")
    return Arguments([x, constant(p, "float32"), constant(training, "bool")], out)


OPERATORS = [
    *map(_cast, (None, "saturating", "saturating_powers_up")),
    OnnxOperator("Concat", "concat_d", renamed={"axis": "concat_dim"}, irrelevant=["N"]),
    OnnxOperator(
        "Gather",
        "gather_v2",
        attrs=["axis"],
        given={"negative_index_support": True},
        irrelevant=["negative_index_support"],
    ),
    OnnxOperator(
        "RandomUniformLike", "uniform_like", attrs=["low", "high", "seed"], to_call=_uniform_call
    ),
    OnnxOperator("Transpose", "transpose", to_call=_transpose_call, to_node=_transpose_node),
    OnnxOperator(
        "Dropout", "dropout", irrelevant=["seed"], to_call=_dropout_call, to_node=_dropout_node
    ),
    OnnxOperator("TopK", "top_k", to_call=_top_k_call, to_node=_top_k_node),
    OnnxOperator("Unique", "unique", attrs=["axis", "sorted"]),
]
