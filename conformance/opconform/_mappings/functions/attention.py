"""Attention, its caches and its positions, and the recurrences that stand in for it."""

from functools import partial

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_FLASH = "_scaled_dot_product_flash_attention_for_cpu"
# The contracts that PyTorch lacks on the CPU, with what other libraries call them.
_ELSEWHERE = {
    "attention_varlen": ["flash_attn_varlen_func"],
    "attention_with_past": [],
    "paged_attention": ["flash_attn_with_kvcache", "fused_infer_attention_score"],
    "merge_attention_states": ["merge_attn_states", "attention_update"],
    "kv_cache_write": ["reshape_and_cache", "scatter_pa_kv_cache"],
    "tensor_scatter": [],
    "rope": ["apply_rotary_pos_emb", "rotary_position_embedding"],
    "rope_qk": [],
    "causal_conv1d": ["causal_conv1d_fn"],
    "causal_conv1d_update": [],
    "selective_scan": ["selective_scan_fn"],
    "gated_delta_rule": ["chunk_gated_delta_rule"],
    "linear_attention": [],
}


def _flash_mask(
    torch: Torch, q: TorchTensor, k: TorchTensor, v: TorchTensor, mask: TorchTensor, causal: str
) -> TorchTensor:
    """The mask as the kernel takes it, if the call is one that PyTorch would give to the kernel."""
    need(q.shape[-1] == v.shape[-1], "has one width for keys and values in its flash kernel")
    need(q.numel() and k.numel(), "gives its flash kernel no empty tensor")
    need(all(x.stride(-1) == 1 for x in (q, k, v)), "needs dense heads in its flash kernel")
    aligned = causal != "bottom-right" or q.shape[2] == k.shape[2]
    need(aligned, "aligns a causal mask at the top left")
    if mask is None:
        return None
    if mask.dtype == torch.bool:  # as `scaled_dot_product_attention` does
        mask = torch.where(mask, 0.0, -torch.inf).to(q.dtype)
    return mask if mask.ndim == 2 else mask[(None,) * (4 - mask.ndim)]


def _flash(
    torch: Torch,
    q: TorchTensor,
    k: TorchTensor,
    v: TorchTensor,
    mask: TorchTensor,
    sinks: TorchTensor,
    *,
    scale: float | None,
    causal: str,
) -> Prepared:
    need(sinks is None, "has no sinks")
    mask = _flash_mask(torch, q, k, v, mask, causal)
    kernel = getattr(torch.ops.aten, _FLASH)
    return partial(kernel, q, k, v, 0.0, causal != "none", attn_mask=mask, scale=scale)


def _flash_backward(
    torch: Torch,
    q: TorchTensor,
    k: TorchTensor,
    v: TorchTensor,
    mask: TorchTensor,
    sinks: TorchTensor,
    o: TorchTensor,
    lse: TorchTensor,
    do: TorchTensor,
    *,
    scale: float | None,
    causal: str,
) -> Prepared:
    need(sinks is None, "has no sinks")
    need(o.stride(-1) == 1, "needs dense heads in its flash kernel")
    mask = _flash_mask(torch, q, k, v, mask, causal)
    lse = lse.masked_fill(lse == -torch.inf, 0)  # which its forward kernel saves for an empty row
    kernel = getattr(torch.ops.aten, f"{_FLASH}_backward")
    return partial(kernel, do, q, k, v, o, lse, 0.0, causal != "none", attn_mask=mask, scale=scale)


SPELLINGS = [
    Spellings(
        "attention",
        TorchFunction(f"aten.{_FLASH}.default", out=None, respell=_flash),
        not_in=[Vendor.ACLNN],
        other_names=[
            "scaled_dot_product_attention",
            "flash_attention",
            "sdpa",
            "flash_attention_score",
        ],
    ),
    Spellings(
        "attention_grad",
        TorchFunction(f"aten.{_FLASH}_backward.default", out=None, respell=_flash_backward),
        not_in=[Vendor.ACLNN],
        other_names=["flash_attention_score_grad"],
    ),
    *(Spellings(op, not_in=NEITHER, other_names=names) for op, names in _ELSEWHERE.items()),
]
