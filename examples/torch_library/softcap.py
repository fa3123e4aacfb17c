"""An operator of torch.library and its gradient, checked against one line: `python softcap.py`."""

import torch

import opconform


@opconform.reference(shapes="... N, N", arrays="torch")
def softcap(x, bias, cap=30.0):
    return cap * torch.tanh((x + bias) / cap)


@torch.library.custom_op("example::softcap", mutates_args=())
def kernel(x: torch.Tensor, bias: torch.Tensor, cap: float = 30.0) -> torch.Tensor:
    return (x.float() + bias).div_(cap).tanh_().mul_(cap).to(x.dtype)


def save(ctx, inputs, output):
    x, bias, ctx.cap = inputs
    ctx.save_for_backward(x, bias)


def backward(ctx, grad):
    x, bias = ctx.saved_tensors
    # From the inputs, since the output has been rounded to their dtype.
    slope = 1 - torch.tanh((x.float() + bias) / ctx.cap).square()
    grad_x = grad * slope
    return grad_x.to(x.dtype), grad_x.sum_to_size(bias.shape).to(bias.dtype), None


kernel.register_autograd(backward, setup_context=save)

if __name__ == "__main__":
    dtypes = ["float32", "bfloat16"]
    report = opconform.verify(kernel, softcap, dtypes=dtypes, backward=True, quick=True)
    print(report)
    report.assert_ok()
