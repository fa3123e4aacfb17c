"""PyTorch's own kernels for the operators of llm.py, and the same references written in PyTorch."""

import torch

import opconform

F = torch.nn.functional


@opconform.reference(
    shapes="B H*G Q D, B H K D, B H K D", where="Q <= K and D % 8 == 0", arrays="torch"
)
def attention(q, k, v):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for x in (k, v))
    s = q.float() @ k.float().mT / q.shape[-1] ** 0.5
    return s.masked_fill(~seen(q, k), -torch.inf).softmax(-1).to(v.dtype) @ v


def seen(q, k):
    return torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(k.shape[2] - q.shape[2])


def attention_kernel(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, seen(q, k), enable_gqa=True)


def rope_kernel(x, cos, sin):
    turned = torch.complex(*x.float().unflatten(-1, (2, cos.shape[1])).unbind(-2))
    turned = turned * torch.complex(cos.float(), sin.float())[:, None]
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


def norm_quant_kernel(x, residual, weight, eps=1e-6):
    h = x.float() + residual.float()
    y = F.rms_norm(h, weight.shape, weight.float(), eps)
    scale = y.abs().amax(-1) / 127
    codes = (y / scale[:, None]).nan_to_num(0).round().clamp(-127, 127)
    return codes.to(torch.int8), scale, h.to(x.dtype)
