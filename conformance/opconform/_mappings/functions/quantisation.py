"""Quantisation, and the products of quantised matrices."""

import warnings
from functools import partial
from typing import Any

from opconform._mappings.conversions import LibraryLacks, need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import number
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_QUANTISED = {"torch.int8": "qint8", "torch.uint8": "quint8", "torch.int32": "qint32"}


def _parameters(
    torch: Torch, codes: TorchTensor, values: TorchTensor, scale: TorchTensor, zero: Any, axis: int
) -> tuple[Any, ...]:
    """The scale, the zero point and, unless they are those of the whole tensor, the axis."""
    need(str(codes.dtype) in _QUANTISED, "quantises to int8, uint8 and int32 alone")
    need(values.dtype == scale.dtype == torch.float32, "quantises float32 at a float32 scale")
    need(zero is None or zero.dtype == codes.dtype, "takes a zero point that is a code")
    if scale.numel() == 1:
        return number(scale), number(zero)
    need(scale.shape == (values.shape[axis if values.ndim > 1 else 0],), "has no block scales")
    zeros = torch.zeros(scale.shape) if zero is None else zero
    return scale.double(), zeros.long(), axis % values.ndim


def _quietly(call: Prepared) -> Any:
    """PyTorch warns that its quantised tensors are deprecated."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return call()


def _quantize(
    torch: Torch,
    x: TorchTensor,
    scale: TorchTensor,
    zero: Any,
    *,
    out: TorchTensor,
    dtype: str,
    axis: int,
) -> Prepared:
    given = _parameters(torch, out, x, scale, zero, axis)
    function = torch.quantize_per_tensor if len(given) == 2 else torch.quantize_per_channel
    target = getattr(torch, _QUANTISED[f"torch.{dtype}"])
    return partial(_quietly, lambda: function(x, *given, target).int_repr())


def _dequantize(
    torch: Torch, x: TorchTensor, scale: TorchTensor, zero: Any, *, out: TorchTensor, axis: int
) -> Prepared:
    given = _parameters(torch, x, out, scale, zero, axis)
    kind = "tensor" if len(given) == 2 else "channel"
    make = getattr(torch, f"_make_per_{kind}_quantized_tensor")
    return partial(_quietly, lambda: torch.dequantize(make(x, *given)))


def _int_mm(torch: Torch, a: TorchTensor, b: TorchTensor, *more: Any, out: TorchTensor) -> Prepared:
    need(all(each is None for each in more), "multiplies integers without scales or zero points")
    need(a.ndim == b.ndim == 2, "multiplies integers only as two matrices")
    need(b.dtype == torch.int8 and out.dtype == torch.int32, "multiplies by int8, into int32")
    return partial(torch._int_mm, a, b)


def _scaled_mm(
    torch: Torch, a: TorchTensor, b: TorchTensor, *more: Any, out: TorchTensor, out_dtype: str
) -> Prepared:
    if not a.dtype.is_floating_point:
        return _int_mm(torch, a, b, *more, out=out)
    scale_a, scale_b, _, _, bias = more
    need(scale_a is not None and scale_b is not None, "needs both scales")
    need(scale_a.dtype == torch.float32, "takes float32 scales on the CPU")
    by_lines = scale_a.shape == (len(a), 1) and scale_b.shape == (1, b.shape[1])
    fits = scale_a.numel() == scale_b.numel() == 1 or by_lines
    need(fits, "takes scales for each tensor, or each row and column, on the CPU")
    steps = scale_a.stride(), scale_b.stride()
    need(not by_lines or steps == ((1, 1), (b.shape[1], 1)), "takes dense scales")
    return partial(torch._scaled_mm, a, b, scale_a, scale_b, bias, out_dtype=out.dtype)


def _int8pack_mm(
    torch: Torch, x: TorchTensor, w: TorchTensor, scale: TorchTensor, *more: Any, out: TorchTensor
) -> Prepared:
    need(w.dtype == torch.int8 and scale.shape == w.shape[1:], "takes int8 and a scale per column")
    need(all(each is None for each in more), "takes no zero and no bias")
    need(scale.is_contiguous(), "takes dense scales")
    need(x.dtype != torch.bfloat16 or len(w) % 8 == 0, "dies in bfloat16 unless 8 divides K")
    # In fresh memory, since it loads whole aligned vectors.
    x, rows = (each.clone(memory_format=torch.contiguous_format) for each in (x, w.T))
    return partial(torch._weight_int8pack_mm, x, rows, scale)


def _pitched(x: TorchTensor) -> TorchTensor:
    """A copy whose rows begin 16 bytes apart, or a multiple of that, as grouped products ask."""
    width = x.shape[-1]
    return x.new_zeros(*x.shape[:-1], width + 8 - width % 8)[..., :width].copy_(x)


def _grouped_mm(torch: Torch, a: TorchTensor, b: TorchTensor, ends: TorchTensor) -> Prepared:
    need(a.dtype != torch.float64, "has no grouped product in float64")
    return partial(torch._grouped_mm, _pitched(a), _pitched(b), ends.int())


def _grouped(
    torch: Torch, x: TorchTensor, w: TorchTensor, *more: Any, out: TorchTensor
) -> Prepared:
    ends, bias = more
    need(bias is None, "adds no bias to a grouped product")
    return _grouped_mm(torch, x, w, ends)


def _helper(name: str, respell: Any, **fields: Any) -> TorchFunction:
    """Rows do not name these, whose parameters are unlike the contracts'."""
    return TorchFunction(name, method=Method.NONE, rows=False, respell=respell, **fields)


def _no_plain_codes(*_: Any, **__: Any) -> Prepared:
    raise LibraryLacks("works with PyTorch's quantised tensors, and the contract with plain codes")


def _on_quantised(respell: Any, *aten: str) -> TorchFunction:
    declining = dict.fromkeys(aten, _no_plain_codes)
    return _helper(f"torch.{aten[0]}", respell, aten=aten, respell_as=declining)


_ACLNN = [Vendor.ACLNN]

SPELLINGS = [
    Spellings(
        "gated_activation",
        not_in=NEITHER,
        other_names=["silu_and_mul", "gelu_and_mul", "clipped_swiglu"],
    ),
    Spellings("gated_product", not_in=NEITHER),
    Spellings(
        "quantize",
        _on_quantised(_quantize, "quantize_per_tensor", "quantize_per_channel"),
        not_in=_ACLNN,
    ),
    Spellings(
        "dequantize",
        _on_quantised(_dequantize, "dequantize"),
        not_in=_ACLNN,
    ),
    Spellings("dynamic_quant", not_in=NEITHER),
    Spellings("dynamic_quant_asymmetric", not_in=NEITHER),
    Spellings("dynamic_quantize_linear", not_in=NEITHER),
    Spellings("mx_quant", not_in=NEITHER),
    Spellings("nvfp4_quant", not_in=NEITHER, other_names=["scaled_fp4_quant"]),
    Spellings("add_rms_norm_quant", not_in=NEITHER, other_names=["add_rms_norm_dynamic_quant"]),
    Spellings("add_rms_norm_static_quant", not_in=NEITHER),
    Spellings(
        "scaled_matmul",
        _helper("torch._scaled_mm", _scaled_mm),
        not_in=_ACLNN,
        other_names=["quant_batch_matmul_v3"],
    ),
    Spellings("matmul_integer", _helper("torch._int_mm", _int_mm), not_in=_ACLNN),
    Spellings("qlinear_matmul", not_in=NEITHER),
    Spellings(
        "weight_only_matmul",
        _helper("torch._weight_int8pack_mm", _int8pack_mm),
        not_in=_ACLNN,
        other_names=["weight_quant_batch_matmul_v2"],
    ),
    Spellings("matmul_nbits", not_in=NEITHER),
    Spellings("dequantize_packed", not_in=NEITHER),
    Spellings(
        "grouped_matmul",
        _helper("torch._grouped_mm", _grouped),
        not_in=_ACLNN,
        other_names=["ragged_dot"],
    ),
    Spellings(
        "grouped_matmul_grad",
        TorchFunction(
            "torch._grouped_mm",
            method=Method.NONE,
            borrowed=True,
            respell=lambda torch, x, dy, ends, *, out: _grouped_mm(torch, x.T, dy, ends),
        ),
        not_in=_ACLNN,
    ),
    Spellings("scaled_grouped_matmul", not_in=NEITHER),
    Spellings("indexed_matmul", not_in=NEITHER),
]
