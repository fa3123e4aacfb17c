"""Reading and writing a paged cache of keys and values."""

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from model_defects.kernels._flash import F32, Scoring, online, whole_rows
from model_defects.planted import Defect, Planted


def _pages(cache, numbers, fault):
    """The tokens of some pages, as [1, H, tokens, D]."""
    pages = cache[numbers]
    if fault == "32-bit-offsets" and cache.size:
        offsets = numbers.astype(np.int64) * (cache.strides[0] // cache.itemsize)
        for i in np.flatnonzero(offsets != offsets.astype(np.int32)):
            wrapped = int(offsets[i].astype(np.int32)) * cache.itemsize
            pages[i] = as_strided(cache, (2, *cache.shape[1:]), (wrapped, *cache.strides[1:]))[1]
    return pages.reshape(len(numbers) * cache.shape[1], *cache.shape[2:]).swapaxes(0, 1)[None]


def paged_attention(way):
    """A sequence at a time, with the scales applied to float32 copies or folded in afterwards."""

    def kernel(q, k_cache, v_cache, table, lengths, k_scale, v_scale, sinks, **attrs):
        if q.dtype == np.float64:
            raise NotImplementedError("it computes in float32")
        batch, rows, heads, _ = q.shape
        o = np.empty((batch, rows, heads, v_cache.shape[-1]), q.dtype)
        lse = np.empty((batch, heads, rows), F32)
        k_scale, v_scale = (
            np.broadcast_to(F32(1) if x is None else x, k_cache.shape[2])[:, None, None]
            for x in (k_scale, v_scale)
        )
        on_tensor_cores = k_cache.itemsize == 1 and q.itemsize == 2
        fault = None if way == "short-accumulator" and not on_tensor_cores else way
        for b, length in enumerate(lengths.tolist()):
            numbers = table[b, : -(-length // k_cache.shape[1])]
            k, v = (_pages(cache, numbers, way).astype(F32) for cache in (k_cache, v_cache))
            queries, scoring = q[b].swapaxes(0, 1)[None], Scoring(length - rows, **attrs)
            rest, k, v = v[:, :, length:], k[:, :, :length] * k_scale, v[:, :, :length]
            group = heads // max(k.shape[1], 1)
            if way == "whole-rows":
                out, lse[b] = whole_rows(queries, k, v * v_scale, sinks, scoring)
            else:
                out, lse[b] = online(queries, k, v, sinks, scoring, fault)
                out *= v_scale.repeat(group, 0)
            if way == "zero-times-nan":  # the rest of the last page has a weight of zero
                out += (0 * rest).sum(2, keepdims=True).repeat(group, 1)
            o[b] = out[0].swapaxes(0, 1)
        return o, lse

    return kernel


def kv_cache_write(way):
    """Forwards with a division, or backwards with a reciprocal, so that another writer wins."""

    def stored(x, scale, dtype):
        if dtype.itemsize > 1:
            return x
        scale, limit = F32(1) if scale is None else scale[..., None], ml_dtypes.finfo(dtype).max
        x = x.astype(F32) * (1 / scale) if way == "backwards" else x.astype(F32) / scale
        return np.clip(x, -F32(limit), F32(limit)).astype(dtype)

    def kernel(k, v, k_cache, v_cache, slots, k_scale, v_scale):
        tokens = np.flatnonzero((slots >= 0) | (way == "negative-slot"))
        tokens = tokens[::-1] if way == "backwards" else tokens
        for x, cache, scale in ((k, k_cache, k_scale), (v, v_cache, v_scale)):
            cache[np.divmod(slots[tokens], cache.shape[1])] = stored(x[tokens], scale, cache.dtype)

    return kernel


_GITHUB = "https://github.com"
PLANTED = [
    Planted(
        "paged_attention",
        paged_attention,
        ("online", "whole-rows"),
        (
            Defect(
                "short-accumulator",
                f"{_GITHUB}/Dao-AILab/flash-attention/pull/2250",
                "Products with a float8 cache add up in 13 bits, and are never promoted.",
                "paged_attention_gpt_oss_fp8_16k",
            ),
            Defect(
                "zero-times-nan",
                f"{_GITHUB}/vllm-project/vllm/pull/936",
                "The unused values of the last page are multiplied by zero.",
                "paged_attention_llama3_shared_prefix",
            ),
            Defect(
                "32-bit-offsets",
                f"{_GITHUB}/vllm-project/vllm/pull/47671",
                "A page's number times the stride wraps at 2**31.",
                "probe/paged_attention/structure/float16-int32-float32/k_cache-past-2e31",
            ),
        ),
    ),
    Planted(
        "kv_cache_write",
        kv_cache_write,
        ("forwards", "backwards"),
        (
            Defect(
                "negative-slot",
                f"{_GITHUB}/vllm-project/vllm/pull/43869",
                "A slot of -1 overwrites the last one.",
                "probe/kv_cache_write/structure/float32-int64/slots-some-ignored",
            ),
        ),
    ),
]
