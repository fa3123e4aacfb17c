"""What the host code of CANN's functions does to a call, beyond what their records say."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from opref.dtypes import Array, is_float, round_to, widen

# From a scalar and the dtype of the first tensor, the scalar that the kernel gets.
Reading = Callable[[Array, str], Array]


def _in_tensors_dtype(value: Array, dtype: str) -> Array:
    return np.asarray(widen(round_to(value, dtype))) if is_float(dtype) else value


def _not_below_zero(value: Array, _: str) -> Array:
    return np.where(value < 0, 0.0, value)


# By function, the aclScalar that it converts to the tensors' dtype. Ascend 950 keeps a float32.
_ROUNDED = {
    "aclnnAddcdiv": "value",
    "aclnnAddcmul": "value",
    "aclnnAdds": "other",
    "aclnnMuls": "other",
}
_CLAMPED = {"aclnnHardshrink": "lambd"}

# These never look at the rank. aclnnSilu flattens a tensor of more than 8 axes on purpose.
ANY_RANK = frozenset(
    f"aclnn{stem}"
    for stem in (
        "ApplyAdamW", "GeluBackwardV2", "GeluV2", "Hardswish", "Lerp", "LogSigmoid", "Muls", "Sign",
        "Silu",
    )
)  # fmt: skip
# These answer a null pointer with 561103, where the others give 161001.
NULL_IS_INNER = frozenset(
    f"aclnn{stem}"
    for stem in (
        "BinaryCrossEntropy", "BitwiseNot", "DiagFlat", "FakeQuantPerChannelAffineCachemask",
        "FakeQuantPerTensorAffineCachemask", "LinalgQr", "Linspace", "LogSpace", "PdistForward",
        "Qr", "QuantMatmul", "Range", "ScaledMaskedSoftmax", "Sinc", "Stack", "TriangularSolve",
        "UnfoldGrad",
    )
)  # fmt: skip
# The aclnnInplace functions that CANN has.
_IN_PLACE = """
    Acos Acosh Add AddRelu AddRmsNorm AddV3 Addbmm Addcdiv Addcmul Addmm Addr Adds Asin Asinh
    Atan Atan2 Atanh Baddbmm Bernoulli BernoulliTensor BitwiseAndScalar BitwiseAndTensor
    BitwiseAndTensorOut BitwiseOrScalar BitwiseOrTensor BitwiseXorScalar BitwiseXorTensor Ceil
    Celu ClampMax ClampMaxTensor ClampMinTensor Copy Cos Cosh Cumprod Div DivMod DivMods Divs
    Elu EqScalar EqTensor Erf Erfc Erfinv Exp Exp2 Expm1 FillDiagonal FillScalar FillTensor
    Floor FloorDivide FloorDivides FmodScalar FmodTensor Frac GeScalar GeTensor GtScalar
    GtTensor Hardsigmoid Hardswish Hardtanh IndexCopy IndexFill IndexFillTensor LeScalar
    LeTensor LeakyRelu Lerp Lerps Log Log10 Log1p Log2 LogicalAnd LogicalNot LogicalOr LtScalar
    LtTensor MaskedFillScalar MaskedFillTensor MaskedScatter Mish Mul Muls NanToNum NeScalar
    NeTensor Neg Normal NormalTensor One PowTensorScalar PowTensorTensor Put QuantScatter
    QuantScatterV2 RReluWithNoise Random RandomTensor RandomWithoutFromTo
    RandomWithoutFromToTensor Reciprocal Relu RemainderTensorScalar RemainderTensorTensor Renorm
    Round RoundDecimals Rsqrt Scatter ScatterReduce ScatterUpdate ScatterValue Selu Sigmoid Sin
    Sinc Sinh Sqrt Sub Subs Tan Tanh Threshold Tril Triu Trunc Uniform UniformTensor
    XLogYScalarOther XLogYTensor Zero
"""
IN_PLACE = frozenset(f"aclnnInplace{stem}" for stem in _IN_PLACE.split())

# By what aclrtGetSocName gives. An Ascend910B with no digit after it is of the first generation.
_PROFILES = {
    r"Ascend910B\d": "ascend-a2",
    r"Ascend910(\b|[ABP])": "ascend-910",
    r"Ascend310P": "ascend-310p",
    r"Ascend950": "ascend-950",
}


def profile_for(soc: str) -> str | None:
    """The shipped profile for a chip, if there is one."""
    return next((name for pattern, name in _PROFILES.items() if re.match(pattern, soc)), None)


def out_of_place(function: str) -> str:
    """aclnnInplaceX runs the host code of aclnnX."""
    return function.replace("aclnnInplace", "aclnn")


def scalar_readings(function: str, soc: str) -> Mapping[str, Reading]:
    """How the function may change its aclScalars on the chip `soc`, by their C names."""
    function, found = out_of_place(function), dict[str, Reading]()
    if function in _ROUNDED and not soc.startswith("Ascend950"):
        found[_ROUNDED[function]] = _in_tensors_dtype
    if function in _CLAMPED:
        found[_CLAMPED[function]] = _not_below_zero
    return found
