"""The convolution and the scan of a state space model."""

import numpy as np

from model_defects.planted import Defect, Planted

F32 = np.float32
CHUNK = 64


def _wide(*arrays):
    if arrays[0].dtype == np.float64:
        raise NotImplementedError("it computes in float32")
    return [None if x is None else x.astype(F32) for x in arrays]


def _silu(x):
    return np.where(x < 0, x * np.exp(x) / (1 + np.exp(x)), x / (1 + np.exp(-x)))


def causal_conv1d_update(way):
    def kernel(x, w, bias, states, slots, activation):
        length, taps = x.shape[2], w.shape[1]
        history = np.concatenate([states[slots[:, 0]], x], 2)
        tokens, w, bias = _wide(history, w, bias)
        terms = [tokens[..., j : j + length] * w[:, j, None] for j in range(taps)]
        terms += [] if bias is None else [bias[:, None]]
        y = sum(reversed(terms) if way == "bias-first" else terms)
        is_short = length < taps - 1
        states[slots[:, 0 if way == "source-slot" and is_short else -1]] = history[..., length:]
        return (_silu(y) if activation == "silu" else y).astype(x.dtype)

    return kernel


def _decay_before(logs):
    """For sequences packed end to end, the decay from the start of the chunk that each is in."""
    batch, *rest, length = logs.shape
    stream = np.moveaxis(logs, 0, -2).reshape(*rest, batch * length)
    starts = np.arange(batch) * length
    return np.exp([stream[..., at - at % CHUNK : at].sum(-1) for at in starts]).reshape(
        batch, *rest
    )


def selective_scan(way):
    """Token by token; or from a state of zeros, with the given state decayed apart."""

    def kernel(x, dt, b, c, A, D, state, z, dt_bias, softplus):
        dtype = x.dtype
        x, dt, b, c, z = _wide(x, dt, b, c, z)
        dt = dt if dt_bias is None else dt + dt_bias[:, None]
        dt = np.where(dt > 20, dt, np.log1p(np.exp(dt))) if softplus else dt
        h = np.zeros((*x.shape[:2], b.shape[1]), F32)
        logs = dt[:, :, None] * np.broadcast_to(A, h.shape[1:])[..., None]
        decays, entering = np.exp(logs), dt[:, :, None] * b[:, None] * x[:, :, None]
        is_apart = state is not None and way != "sequential" and logs.size
        h = h if state is None or is_apart else state
        states = np.empty_like(logs)
        for t in range(x.shape[2]):
            states[..., t] = h = decays[..., t] * h + entering[..., t]
        if is_apart:
            state = state * _decay_before(logs) if way == "decay-from-the-chunk" else state
            states += state[..., None] * np.cumprod(decays, -1)
            h = states[..., -1]
        y = np.einsum("bcnl,bnl->bcl", states, c)
        y = y if D is None else y + x * D[:, None]
        return (y if z is None else y * _silu(z)).astype(dtype), h.copy()

    return kernel


_GITHUB = "https://github.com"
PLANTED = [
    Planted(
        "causal_conv1d_update",
        causal_conv1d_update,
        ("bias-last", "bias-first"),
        (
            Defect(
                "source-slot",
                f"{_GITHUB}/vllm-project/vllm/pull/56196",
                "A chunk that is shorter than the state writes it to the slot that it read.",
                "probe/causal_conv1d_update/dimension/float32-int32/1x1x1-call1",
            ),
        ),
    ),
    Planted(
        "selective_scan",
        selective_scan,
        ("state-apart", "sequential"),
        (
            Defect(
                "decay-from-the-chunk",
                f"{_GITHUB}/vllm-project/vllm/pull/23279",
                "The state of a sequence that begins within a chunk decays from the chunk's start.",
                "probe/selective_scan/dtype/float32/ordinary",
            ),
        ),
    ),
]
