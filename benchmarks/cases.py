"""The rows that bench.py times, and their goals. The calls come from the declarations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import opref
from model_rows import model_rows
from opconform import _data
from opconform._data.declared_cases import sample_case
from opconform._model.case import Case
from opnative.abi import NativeLibrary, bundled_path
from opref import Operator
from opref.dtypes import FLOATS, Shape
from opref.spec import Sample, Signature


@dataclass(frozen=True)
class Variation:
    """How a row differs from the operator's first declared call on a square matrix."""

    label: str = ""
    columns: int | None = None
    axes: tuple[int, ...] | None = None  # picks the declared call that accumulates along these
    transposed: bool = False  # the layout of the first input
    result: str | None = None  # the dtype of the output
    vector: bool = False  # a product whose second factor has one column
    members: int | None = None  # the rows are dealt out to lists of this many tensors


TRANSPOSED = Variation("transposed", transposed=True)
FIRST_AXIS = Variation("first axis", axes=(0,))
TALL = Variation("first axis, 64 columns", columns=64, axes=(0,))
WHOLE = Variation("both axes", axes=(0, 1))
ONE_SLICE = Variation("one slice", columns=2**62, axes=(1,))
MANY_SMALL = Variation("256 tensors", members=256)

# One operator or two stand for each path through the schedulers.
VARIATIONS = {
    "add": [TRANSPOSED],
    "hardtanh_grad": [TRANSPOSED],
    "cast": [Variation("to int32", result="int32"), Variation("to int8", result="int8")],
    "reduce_sum": [FIRST_AXIS, TALL, WHOLE],
    "reduce_max": [FIRST_AXIS],
    "reduce_prod": [FIRST_AXIS],
    "softmax_v2": [FIRST_AXIS, ONE_SLICE],
    **{name: [ONE_SLICE] for name in ("log_softmax_v2", "layer_norm_v4", "rms_norm")},
    **{name: [ONE_SLICE] for name in ("cumsum", "arg_max_v2", "arg_min")},
    "softmax_grad": [FIRST_AXIS],
    "mat_mul_v3": [Variation("matrix by vector", vector=True)],
    **{name: [MANY_SMALL] for name in ("foreach_mul_scalar", "foreach_addcmul_scalar")},
    "foreach_norm": [MANY_SMALL],
}

# Every other elementwise operator is held to the stricter goal of those bound by memory.
TRANSCENDENTAL = {
    *("acos", "asin", "atan", "atanh", "cos", "sin", "tanh", "erf", "erfc", "exp", "expm1", "log"),
    *("log1p", "pow", "sigmoid", "log_sigmoid", "log_sigmoid_grad", "elu", "elu_grad_v2", "mish"),
    *("mish_grad", "gelu", "gelu_v2", "gelu_grad", "gelu_grad_v2", "fast_gelu", "fast_gelu_grad"),
    *("softplus", "softplus_v2", "softplus_v2_grad", "swish", "swish_grad", "silu_grad"),
    *("swi_glu", "swi_glu_grad", "tan", "sinh", "cosh", "asinh", "acosh", "atan2", "exp2", "log2"),
    *("log10", "celu", "selu", "kl_div", "binary_cross_entropy", "quantized_sigmoid"),
    *("binary_cross_entropy_with_logits", "binary_cross_entropy_with_logits_grad"),
}
LARGE = 24
# PyTorch keeps a long sum in 16 bits there: that of the exponentials, or those across the slices.
PEER_IS_WRONG = {
    ("log_softmax_v2", ONE_SLICE.label, "float16"),
    ("layer_norm_grad_v3", "", "float16"),
    ("layer_norm_grad_v3", "", "bfloat16"),
    # Its fused SGD leaves most 16-bit weights as they were.
    ("apply_momentum", "", "float16"),
    ("apply_momentum", "", "bfloat16"),
}


@dataclass(frozen=True)
class Row:
    op: Operator
    variation: Variation
    signature: Signature
    power: int  # the main input has 2^power elements

    @property
    def dtype(self) -> str:
        return _main_dtype(self.signature)

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.op.name, self.variation.label, self.dtype, self.power

    @property
    def cubic(self) -> bool:
        return self.op.family == "matmul" and not self.variation.vector

    @property
    def shape(self) -> Shape:
        if self.cubic:  # 256^3 for 2^16, and 1024^3 for 2^24
            return (2 ** (self.power // 4 + 4),) * 2
        columns = min(self.variation.columns or 2 ** (self.power // 2), 2**self.power)
        return _fitted(self.op, 2**self.power // columns, columns)

    def case(self) -> Case:
        samples = list(self.op.arrange(self.shape))
        # PyTorch takes no optional inputs there, but it cannot do without an output.
        if self.op.elementwise and not any(part.optional for part in self.op.outputs):
            samples.sort(key=lambda sample: -sample.shapes.count(None))
        for sample in samples:
            case = sample_case(self.op, self.op.name, self._adapted(sample), self.signature)
            if self.variation.axes is None or self.variation.axes == _axes(self.op, case):
                return case
        raise LookupError(f"{self.op.name} declares no call for {self.variation.label!r}")

    def _adapted(self, sample: Sample) -> Sample:
        if self.variation.vector:
            return replace(sample, shapes=(self.shape, (self.shape[1], 1), *sample.shapes[2:]))
        if self.op.name == "foreach_norm":
            sample = replace(sample, values={"scalar": [2]})
        if self.op.name == "foreach_non_finite_check_and_unscale":  # or repeated calls underflow
            sample = replace(sample, values={"inv_scale": [1]})
        if count := self.variation.members:
            members: list[Shape] = [(2**self.power // count,)] * count
            shapes = (members if isinstance(each, list) else each for each in sample.shapes)
            return replace(sample, shapes=tuple(shapes))
        if self.op.name == "embedding":  # as many ids as rows
            return replace(sample, shapes=(self.shape, self.shape[:1]))
        if "lrs" in sample.attrs:  # PyTorch's fused AdamW has one setting for all the weights
            alike = {name: [values[0]] * len(values) for name, values in sample.attrs.items()}
            return replace(sample, attrs=alike)
        return sample

    @property
    def goal(self) -> tuple[str, float] | None:
        """The group of rows that this one is judged with, and the least speed-up wanted."""
        name, family, large = self.op.name, self.op.family, self.power == LARGE
        if self.variation.transposed:
            return "A transposed operand", 4
        if self.variation == ONE_SLICE:
            return "Reductions of one long slice", 1
        if name == "is_finite":
            return "`is_finite`", 8
        if name == "adamw_update":
            return ("AdamW, float32", 0.95) if self.dtype == "float32" else ("AdamW, 16 bits", 1.3)
        if family == "foreach":
            return "Lists of tensors", 1
        if name in TRANSCENDENTAL:
            return ("Transcendental functions", 0.8) if large else None
        if family in ("reduction", "normalisation") or name == "mse_loss":
            return ("Softmax, normalisations and reductions", 0.8) if large else None
        if family == "matmul":
            judged = large and self.cubic and self.dtype == "float32"
            return ("Matrix products, float32", 1) if judged else None
        return None if family in ("indexing", "random") else ("Memory-bound elementwise", 1)


def rows(power: int) -> Iterator[Row]:
    """For each bundled kernel that takes a matrix, unless it has rows from real models."""
    contracts = {info.contract for info in NativeLibrary(bundled_path()).operators.values()}
    for op in map(opref.get, sorted(contracts - {row.op for row in model_rows()})):
        if not any(op.arrange(_fitted(op, 2 ** (power // 2), 2 ** (power // 2)))):
            continue
        for variation in (Variation(), *VARIATIONS.get(op.name, ())):
            offered = (Row(op, variation, each, power) for each in _signatures(op, variation))
            yield from (row for row in offered if row.key[:3] not in PEER_IS_WRONG)


def _fitted(op: Operator, rows: int, columns: int) -> Shape:
    """The elements of a matrix, in a shape that the operator takes."""
    if op.name == "merge_attention_states":  # two parts of four heads
        return 2, rows // 8, 4, columns
    return (rows, columns, 1) if op.name.startswith("last_arg_") else (rows, columns)


def _main_dtype(signature: Signature) -> str:
    return next((dtype for dtype in signature.inputs if dtype != "bool"), "bool")


def _signatures(op: Operator, variation: Variation) -> Iterator[Signature]:
    """The plainest signature for each float dtype, or for one other if it takes no floats."""
    taken = {_main_dtype(signature) for signature in op.signatures}
    others = [dtype for dtype in ("int32", "int64", "bool", "uint8") if dtype in taken]
    for dtype in [dtype for dtype in FLOATS if dtype in taken] or others[:1]:
        result = variation.result or dtype
        if op.name == "cast" and result == dtype:  # which would be a plain copy
            result = "float16" if dtype == "float32" else "float32"
        fitting = [s for s in op.signatures if _main_dtype(s) == dtype]
        fitting.sort(key=lambda s: "int64" not in s.outputs)  # PyTorch's indices are int64
        yield max(fitting, key=lambda s: s.inputs.count(dtype) + s.outputs.count(result))


def _axes(op: Operator, case: Case) -> tuple[int, ...]:
    accumulated = op.reduces(_data.plan(case, op)) if op.reduces else {}
    return tuple(sorted(axis % 2 for axis in next(iter(accumulated.values()), ())))
