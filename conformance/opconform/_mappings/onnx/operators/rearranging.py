"""Operators that convert, join, pick or draw elements."""

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import Arguments, Operand
from opconform._mappings.onnx.record import OnnxOperator


def _cast_call(x: Operand, *, out: list[Operand], to: str, saturate: int) -> Arguments:
    need(not (saturate and to.startswith("float8")), "it does not saturate")
    return Arguments([x], out, dst_type=to)


def _cast_node(x: Operand, *, out: list[Operand], dst_type: str) -> Arguments:
    return Arguments([x], out, to=dst_type, saturate=not dst_type.startswith("float8"))


def _transpose_call(x: Operand, *, out: list[Operand], perm: tuple[int, ...] | None) -> Arguments:
    return Arguments([x, list(range(x.ndim))[::-1] if perm is None else list(perm)], out)


def _transpose_node(x: Operand, perm: Operand, *, out: list[Operand]) -> Arguments:
    return Arguments([x], out, perm=[axis % x.ndim for axis in perm.value.tolist()] or None)


def _uniform_node(
    data: Operand, *, out: list[Operand], low: float, high: float, seed: int
) -> Arguments:
    need(False, "keeps its generator between runs, so that no call can be repeated")
    return Arguments([data], out, low=low, high=high, seed=seed)


OPERATORS = [
    OnnxOperator("Cast", "cast", to_call=_cast_call, to_node=_cast_node),
    OnnxOperator("Concat", "concat_d", renamed={"axis": "concat_dim"}, irrelevant=["N"]),
    OnnxOperator(
        "Gather",
        "gather_v2",
        attrs=["axis"],
        given={"negative_index_support": True},
        irrelevant=["negative_index_support"],
    ),
    OnnxOperator(
        "RandomUniformLike",
        "uniform_like",
        attrs=["low", "high"],
        irrelevant=["seed", "dtype"],
        to_node=_uniform_node,
    ),
    OnnxOperator("Transpose", "transpose", to_call=_transpose_call, to_node=_transpose_node),
]
