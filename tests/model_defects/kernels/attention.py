"""Attention, its gradient, and the merging of its parts."""

import numpy as np

from model_defects.kernels._flash import F32, LOG2E, TILE, Scoring, for_queries, online, whole_rows
from model_defects.planted import Defect, Planted


def _scoring(q, k, mask, attrs, fault=None):
    at_end = attrs["causal"] == "bottom-right" and fault != "top-left"
    if mask is not None:
        mask = np.broadcast_to(mask, (*q.shape[:3], k.shape[2]))
    return Scoring(k.shape[2] - q.shape[2] if at_end else 0, mask=mask, **attrs)


def _in_floats(q):
    if q.dtype == np.float64:
        raise NotImplementedError("it computes in float32")


def attention(way):
    def kernel(q, k, v, mask, sinks, **attrs):
        _in_floats(q)
        scoring = _scoring(q, k, mask, attrs, way)
        if way == "whole-rows":
            o, lse = whole_rows(q, k, v, sinks, scoring)
        else:
            o, lse = online(q, k, v, sinks, scoring, way)
        return o.astype(q.dtype), lse

    return kernel


def attention_varlen(way):
    def kernel(q, k, v, q_offsets, k_offsets, sinks, **attrs):
        _in_floats(q)
        o, lse = np.empty((*q.shape[:2], v.shape[2]), q.dtype), np.empty(q.shape[1::-1], F32)
        for b in range(len(q_offsets) - 1):
            rows, keys = (slice(*offsets[b : b + 2]) for offsets in (q_offsets, k_offsets))
            one = (x.swapaxes(0, 1)[None] for x in (q[rows], k[keys], v[keys]))
            out, lse[:, rows] = attention(way)(*one, None, sinks, **attrs)
            o[rows] = out[0].swapaxes(0, 1)
        return o, lse

    return kernel


def attention_grad(way):
    """By tiles of keys with P and dS in the tensors' dtype, or by whole rows in float32."""

    def kernel(q, k, v, mask, sinks, o, lse, do, **attrs):
        _in_floats(q)
        scoring, dtype, count = _scoring(q, k, mask, attrs), q.dtype, k.shape[2]
        grouped = (len(k), k.shape[1], q.shape[1] // max(k.shape[1], 1), count)
        q, k, v, o, do = (x.astype(F32) for x in (q, for_queries(k, q), for_queries(v, q), o, do))
        lse = np.where(lse == -np.inf, np.inf, lse)[..., None]
        delta = np.einsum("...d,...d->...", do, o)[..., None]
        dq, dk, dv = np.zeros_like(q), np.zeros_like(k), np.zeros_like(v)
        size, kept = (count or 1, F32) if way == "whole-rows" else (max(TILE, count // 8), dtype)
        for keys in (slice(at, min(at + size, count)) for at in range(0, count, size)):
            s = scoring.capped(q @ k[:, :, keys].mT * scoring.factor(q))
            p = np.exp2((s + scoring.bias(q.shape[2], keys) - lse) * LOG2E)
            ds = p * (do @ v[:, :, keys].mT - delta)
            if scoring.softcap:
                ds *= 1 - np.square(s / F32(scoring.softcap))
            p, ds = (x.astype(kept).astype(F32) for x in (p, ds))
            dq += ds @ k[:, :, keys]
            dk[:, :, keys], dv[:, :, keys] = ds.mT @ q, p.mT @ do
        if way == "unmasked-padding" and dtype == np.float16 and count % TILE:
            # The keys that fill the last tile are zeros, so their scores are 0 and not -inf.
            dq += (np.exp(-lse) * -delta).astype(dtype).astype(F32) * 0
        dk, dv = (x.reshape(*grouped, x.shape[-1]).sum(2) for x in (dk, dv))
        found = [x.astype(dtype) for x in (dq * scoring.factor(q), dk * scoring.factor(q), dv)]
        if sinks is None:
            return *found, None
        return *found, -(np.exp(sinks[:, None, None] - lse) * delta).sum((0, 2, 3))

    return kernel


def merge_attention_states(way):
    def kernel(o, lse, base):
        _in_floats(o)
        bits = F32(1) if base == 2 else LOG2E
        top = lse.max(0, initial=-np.inf)
        if way != "empty-states":
            top[top == -np.inf] = 0
        weights = np.exp2((lse - top) * bits)
        total = weights.sum(0)
        inverse = np.where(total == 0, 0, 1 / total)[..., None]
        if way == "normalised-first":
            merged = (weights[..., None] * inverse * o.astype(F32))[::-1].sum(0)
        else:
            merged = np.einsum("nth,nthd->thd", weights, o.astype(F32)) * inverse
        return merged.astype(o.dtype), top + np.log2(total) / bits

    return kernel


_GITHUB = "https://github.com"
PLANTED = [
    Planted(
        "attention",
        attention,
        ("online", "whole-rows"),
        (
            Defect(
                "empty-row",
                f"{_GITHUB}/pytorch/pytorch/issues/103963",
                "A row that the mask hides wholly gives NaN.",
                "probe/attention/structure/float32/mask,B=2,H=3,G=4,Q=5,D=6,K=7,mask=empty-rows",
            ),
            Defect(
                "hidden-first-tile",
                f"{_GITHUB}/pytorch/pytorch/issues/127055",
                "A row whose first tile is hidden subtracts -inf from -inf.",
                "probe/attention/model/float32/B=1,H=1,G=2,Q=131,D=8,K=300,left=10",
            ),
            Defect(
                "lowest-mask",
                f"{_GITHUB}/pytorch/pytorch/issues/110213",
                "A row of float32's lowest number gives NaN.",
                "probe/attention/structure/float32/mask,B=2,H=3,G=4,Q=5,D=6,K=7,mask=empty-rows-lowest",
            ),
            Defect(
                "nan-query",
                f"{_GITHUB}/pytorch/pytorch/issues/141128",
                "Against fewer keys than a vector, a NaN query gives zeros.",
                "probe/attention/slice/float32/q-one-nan-D-of-4",
            ),
            Defect(
                "cap-after-mask",
                f"{_GITHUB}/onnx/onnx/issues/7865",
                "The softcap follows the mask, and revives hidden keys.",
                "probe/attention/structure/float32/mask,B=2,H=3,G=4,Q=5,D=6,K=7,softcap=1.5,mask=empty-rows",
            ),
            Defect(
                "tiled-heads",
                f"{_GITHUB}/onnx/onnx/pull/7274",
                "Key heads are tiled, where they should be grouped.",
                "probe/attention/structure/float32/mask=scalar",
            ),
            Defect(
                "top-left",
                f"{_GITHUB}/tracel-ai/burn/issues/5783",
                "A causal mask is always aligned at the top left.",
                "probe/attention/attribute/float32/causal=bottom-right",
            ),
            Defect(
                "wide-window",
                f"{_GITHUB}/huggingface/transformers/issues/39408",
                "The window is one key too wide.",
                "probe/attention/attribute/float32/left=0",
            ),
            Defect(
                "sink-twice",
                f"{_GITHUB}/ROCm/rocm-libraries/issues/12227",
                "The sink counts twice if the first split is empty.",
                "probe/attention/dimension/float32/sinks,B=1,H=1,G=1,Q=1,D=1,K=1",
            ),
            Defect(
                "overlapping-splits",
                f"{_GITHUB}/vllm-project/flash-attention/pull/142",
                "Without a causal mask, the first split runs on through the second.",
                "probe/attention/slice/float32/v-positive-K-of-131",
            ),
            Defect(
                "inf-lse",
                f"{_GITHUB}/Dao-AILab/flash-attention/pull/978",
                "With no keys, the lse is +inf.",
                "probe/attention/empty/float32/B=2,H=3,G=4,Q=5,D=6,K=0",
            ),
            Defect(
                "float16-accumulator",
                f"{_GITHUB}/ggml-org/llama.cpp/pull/17746",
                "float16 values are added up in float16.",
                "probe/attention/slice/float16-float32/v-far-below-0-K-of-131",
            ),
        ),
    ),
    Planted("attention_varlen", attention_varlen, ("online", "whole-rows")),
    Planted(
        "attention_grad",
        attention_grad,
        ("tiled", "whole-rows"),
        (
            Defect(
                "unmasked-padding",
                f"{_GITHUB}/Dao-AILab/flash-attention/issues/334",
                "Under a very negative lse, the padding's dS overflows float16 and dq is NaN.",
                "probe/attention_grad/slice/float16-float32/k-far-above-0-K-of-131",
            ),
        ),
    ),
    Planted(
        "merge_attention_states",
        merge_attention_states,
        ("normalised-last", "normalised-first"),
        (
            Defect(
                "empty-states",
                f"{_GITHUB}/flashinfer-ai/flashinfer/issues/4051",
                "States that are all empty give NaN.",
                "probe/merge_attention_states/slice/float32/lse-lowest-N-of-4",
            ),
        ),
    ),
]
