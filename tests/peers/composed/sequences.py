"""Recurrent layers by PyTorch's own, Fourier transforms as products, and folds of lists."""

import math

import torch

from opconform._backends.base import Unsupported

F = torch.nn.functional


def stacked(x):
    return torch.stack(torch.broadcast_tensors(*x))


def last_position(x, extreme):
    places = torch.arange(x.shape[1])[:, None]
    return torch.where(x == extreme(x, 1, keepdim=True), places, -1).amax(1)


def shrink(x, lambd, bias):
    return (x.abs() > lambd) * (x - x.sign() * bias)


def dft(x, axis, length, inverse, onesided):
    z = x[..., 0] + 1j * (x[..., 1] if x.shape[-1] == 2 else 0)
    z = z.movedim(axis % x.ndim, -1)
    n = length or (2 * z.shape[-1] - 2 if inverse and onesided else z.shape[-1])
    z = F.pad(z, (0, n))[..., :n]
    if inverse and onesided:
        z = torch.cat([z[..., : n // 2 + 1], z[..., 1 : (n + 1) // 2].flip(-1).conj()], -1)
    turns = torch.outer(torch.arange(n), torch.arange(n)).remainder(n).double() / n
    y = z @ torch.exp(2j * math.pi * (turns if inverse else -turns)) / (n if inverse else 1)
    y = y[..., : n // 2 + 1] if onesided and not inverse else y
    y = torch.view_as_real(y.movedim(-1, axis % x.ndim).contiguous())
    return y[..., :1] if inverse and onesided else y


def layer(module, order, x, w, r, bias, lengths, *initial, bidirectional, reverse, clip, **own):
    """Each sequence and each direction alone. `order` has our place for each of its gates."""
    if clip:
        raise Unsupported("PyTorch's layers do not clip")
    (steps, batch, _), size = x.shape, r.shape[-1]
    bias = x.new_zeros(len(w), 2 * w.shape[1]) if bias is None else bias
    initial = [x.new_zeros(len(w), batch, size) if h is None else h for h in initial]
    y, last = x.new_zeros(steps, len(w), batch, size), [h.clone() for h in initial]
    for d in range(len(w)):
        net = module(x.shape[-1], size, dtype=x.dtype, **own).requires_grad_(False)
        for parameter, given in zip(net.parameters(), (w[d], r[d], *bias[d].chunk(2)), strict=True):
            parameter.copy_(torch.cat([given.chunk(len(order))[k] for k in order]))
        for b in range(batch):
            times = torch.arange(steps if lengths is None else int(lengths[b]))
            times = times.flip(0) if reverse or d else times
            states = tuple(h[d, b][None] for h in initial)
            y[times, d, b], found = net(x[times, b], states if len(states) > 1 else states[0])
            for h, state in zip(last, found, strict=True):
                h[d, b] = state.reshape(size)
    return y, *last


def rnn_layer(*inputs, activation, **attrs):
    if activation == "sigmoid":
        raise Unsupported("PyTorch has tanh and relu")
    return layer(torch.nn.RNN, [0], *inputs, nonlinearity=activation, **attrs)


def gru_layer(*inputs, linear_before_reset, **attrs):
    if not linear_before_reset:
        raise Unsupported("PyTorch resets after the product")
    return layer(torch.nn.GRU, [1, 0, 2], *inputs, **attrs)


def lstm_layer(*inputs, input_forget, **attrs):
    if input_forget or inputs[-1] is not None:
        raise Unsupported("PyTorch has no peepholes, and no coupled gates")
    return layer(torch.nn.LSTM, [0, 2, 3, 1], *inputs[:-1], **attrs)


COMPOSED = {
    "dft": dft,
    "gru_layer": gru_layer,
    "last_arg_max": lambda x: last_position(x, torch.amax),
    "last_arg_min": lambda x: last_position(x, torch.amin),
    "lstm_layer": lstm_layer,
    "maximum_n": lambda x: stacked(x).amax(0),
    "mean_n": lambda x: stacked(x).mean(0),
    "minimum_n": lambda x: stacked(x).amin(0),
    "rnn_layer": rnn_layer,
    "shrink": shrink,
}
