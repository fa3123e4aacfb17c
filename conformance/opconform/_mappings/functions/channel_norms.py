"""Batch, group and instance normalisation, and the norms without parameters."""

import math
from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor


def channels_first(x: TorchTensor, data_format: str) -> TorchTensor:
    """To PyTorch, channels come last only in memory."""
    return x.movedim(-1, 1) if data_format.endswith("HWC") else x


def in_format(x: TorchTensor, data_format: str) -> TorchTensor:
    return x.movedim(1, -1) if data_format.endswith("HWC") else x


def group_sizes(x: TorchTensor, num_groups: int) -> tuple[int, int, int, int]:
    return x.shape[0], x.shape[1], math.prod(x.shape[2:]), num_groups


def dense_like(x: TorchTensor, image: TorchTensor) -> TorchTensor:
    """The group norms assume dense tensors, and tell by every stride if the channels are last."""
    is_last = image.ndim == 4 and not image.is_contiguous() and image.movedim(1, -1).is_contiguous()
    stored = x.movedim(1, -1) if is_last else x
    stored = stored.contiguous().flatten().view(stored.shape)
    return stored.movedim(-1, 1) if is_last else stored


def _batch_norm(
    torch: Torch,
    x: TorchTensor,
    scale: TorchTensor,
    offset: TorchTensor,
    mean: TorchTensor,
    variance: TorchTensor,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> Prepared:
    need(mean is not None and variance is not None, "updates only running statistics that it has")
    need(x.numel() or not is_training, "takes no statistics of an empty batch")
    image, settings = channels_first(x, data_format), (is_training, exponential_avg_factor, epsilon)

    def call() -> tuple[Any, ...]:
        running = mean.clone(), variance.clone()  # which it updates in place
        y, *saved = torch.native_batch_norm(image, scale, offset, *running, *settings)
        return in_format(y, data_format), *running, *(saved if is_training else running)

    return call


def _aten_batch_norm(
    torch: Torch,
    x: TorchTensor,
    scale: TorchTensor,
    offset: TorchTensor,
    mean: TorchTensor,
    variance: TorchTensor,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> Prepared:
    need(not data_format.endswith("HWC"), "takes the channels first")
    need(x.numel() or not is_training, "takes no statistics of an empty batch")
    running = [mean, variance]
    if is_training:  # it updates them in place
        running = [each if each is None else each.clone() for each in running]
    settings = is_training, exponential_avg_factor, epsilon, False
    return partial(torch.batch_norm, x, scale, offset, *running, *settings)


def _group_norm_v2(
    torch: Torch, x: TorchTensor, gamma: Any, beta: Any, *, num_groups: int, eps: float
) -> Prepared:
    x = dense_like(x, x)
    gamma, beta = (each if each is None else each.contiguous() for each in (gamma, beta))
    return partial(torch.native_group_norm, x, gamma, beta, *group_sizes(x, num_groups), eps)


def _group_norm(
    torch: Torch, x: TorchTensor, gamma: Any, beta: Any, *, num_groups: int, eps: float
) -> Prepared:
    """PyTorch keeps the variance to itself, so that comes from `torch.var`."""
    normalise = _group_norm_v2(torch, x, gamma, beta, num_groups=num_groups, eps=eps)

    def call() -> tuple[Any, ...]:
        y, mean, _ = normalise()
        slices = x.to(mean.dtype).reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
        return y, mean, slices.var(2, correction=0) if x.numel() else mean

    return call


def _aten_group_norm(
    torch: Torch, x: TorchTensor, gamma: Any, beta: Any, *, num_groups: int, eps: float
) -> Prepared:
    return partial(torch.group_norm, x, num_groups, gamma, beta, eps)


def _instance_norm(
    torch: Torch,
    x: TorchTensor,
    gamma: Any,
    beta: Any,
    *,
    out: Any,
    data_format: str,
    epsilon: float,
) -> Prepared:
    """PyTorch keeps the statistics to itself, so they come from `torch.var_mean`."""
    need(x.ndim > 2 and x.numel(), "needs an image with elements")
    image, axes = channels_first(x, data_format), tuple(range(2, x.ndim))

    def call() -> tuple[Any, ...]:
        y = torch.instance_norm(image, gamma, beta, None, None, True, 0.1, epsilon, False)
        variance, mean = torch.var_mean(image.to(out[1].dtype), axes, correction=0, keepdim=True)
        return tuple(in_format(each, data_format) for each in (y, mean, variance))

    return call


def _aten_instance_norm(
    torch: Torch, x: TorchTensor, gamma: Any, beta: Any, *, data_format: str, epsilon: float
) -> Prepared:
    need(x.ndim > 2 and x.numel(), "needs an image with elements")
    need(not data_format.endswith("HWC"), "takes the channels first")
    return partial(torch.instance_norm, x, gamma, beta, None, None, True, 0.1, epsilon, False)


def _spellings(op: str, function: TorchFunction) -> Spellings:
    return Spellings(op, function, not_in=[Vendor.ACLNN])


SPELLINGS = [
    _spellings(
        "batch_norm",
        TorchFunction(
            "torch.nn.functional.batch_norm",
            aten=["batch_norm", "native_batch_norm"],
            rows=False,
            respell=_batch_norm,
            respell_as={"batch_norm": _aten_batch_norm},
        ),
    ),
    _spellings(
        "group_norm",
        TorchFunction(
            "torch.nn.functional.group_norm",
            rows=False,
            respell=_group_norm,
            respell_as={"group_norm": _aten_group_norm},
        ),
    ),
    _spellings(
        "group_norm_v2",
        TorchFunction("torch.native_group_norm", rows=False, respell=_group_norm_v2),
    ),
    _spellings(
        "instance_norm",
        TorchFunction(
            "torch.nn.functional.instance_norm",
            rows=False,
            respell=_instance_norm,
            respell_as={"instance_norm": _aten_instance_norm},
        ),
    ),
    # PyTorch composes the first two of other operators, in Python.
    Spellings("lp_normalize", not_in=NEITHER, other_names=["normalize"]),
    Spellings("lrn", not_in=NEITHER, other_names=["local_response_norm"]),
    Spellings("mean_variance_normalize", not_in=NEITHER),
    Spellings("hardmax", not_in=NEITHER),
]
