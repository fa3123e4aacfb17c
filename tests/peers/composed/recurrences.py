"""The recurrences, each in closed form or by PyTorch's convolution."""

import torch

F = torch.nn.functional


def causal_conv1d(x, w, bias, state, *, activation, dilation=1):
    history = (w.shape[1] - 1) * dilation
    padded = F.pad(x, (history, 0)) if state is None else torch.cat([state, x], 2)
    y = F.conv1d(padded, w[:, None], bias, dilation=dilation, groups=len(w))
    return F.silu(y) if activation == "silu" else y, padded.narrow(2, x.shape[2], history)


def causal_conv1d_update(x, w, bias, states, slots, *, activation):
    sources, targets = slots.long().T[[0, -1]]
    y, new = causal_conv1d(x, w, bias, states.index_select(0, sources), activation=activation)
    return y, states.index_copy(0, targets, new)


def selective_scan(x, dt, b, c, A, D, state, z, dt_bias, *, softplus):
    """Token by token, where the contract doubles its stride."""
    steps = dt if dt_bias is None else dt + dt_bias[:, None]
    steps = F.softplus(steps, threshold=40) if softplus else steps
    h = x.new_zeros(*x.shape[:2], b.shape[1]) if state is None else state
    y = torch.zeros_like(x) if D is None else x * D[:, None]
    for t, step in enumerate(steps.split(1, -1)):
        h = (step * A).exp() * h + step * torch.einsum("bc,bn->bcn", x[..., t], b[..., t])
        y[..., t] += torch.einsum("bcn,bn->bc", h, c[..., t])
    return y if z is None else y * F.silu(z), h


def linear_attention(q, k, v, g, beta, state, *, scale):
    """Each token is an affine map of the state."""
    heads, width = v.shape[2], k.shape[3]
    k = k.repeat_interleave(heads // k.shape[2], 2)
    decay = torch.diag_embed(k.new_ones(k.shape) if g is None else g.exp().expand(k.shape))
    written = k if beta is None else k * beta[..., None]
    kept = decay if beta is None else decay - written[..., None] * k[..., None, :] @ decay
    states = [k.new_zeros(len(k), heads, width, v.shape[3]) if state is None else state]
    for t in range(k.shape[1]):
        states.append(kept[:, t] @ states[-1] + written[:, t, :, :, None] * v[:, t, :, None])
    each, readers = torch.stack(states, 1)[:, 1:], max(heads, q.shape[2])
    q, read = (x.repeat_interleave(readers // x.shape[2], 2) for x in (q, each))
    o = torch.einsum("blhk,blhkv->blhv", q, read)
    return o * (width**-0.5 if scale is None else scale), states[-1], each


def gated_delta_rule(q, k, v, g, beta, state, *, scale):
    return linear_attention(q, k, v, g[..., None], beta, state, scale=scale)[:2]


COMPOSED = {
    function.__name__: function
    for function in (
        *(causal_conv1d, causal_conv1d_update, selective_scan),
        *(gated_delta_rule, linear_attention),
    )
}
