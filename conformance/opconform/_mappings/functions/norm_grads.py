"""The gradients of layer, batch, group and instance normalisation."""

from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.functions.channel_norms import (
    channels_first,
    dense_like,
    group_sizes,
    in_format,
)
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import one_dtype
from opconform._mappings.spellings import Spellings, Vendor

_ALL = (True, True, True)


def _rstd(variance: TorchTensor, epsilon: float) -> TorchTensor:
    """PyTorch takes no variance. Its own forward pass works this out, in 32 bits or more."""
    need(variance.itemsize > 2, "takes rstd, which would lose digits in 16 bits")
    return (variance + epsilon).rsqrt()


def _layer_v3(torch: Torch, dy: Any, x: Any, rstd: Any, mean: Any, gamma: Any) -> Prepared:
    one_dtype(rstd, mean, gamma)
    # It reads the statistics as dense, which its own are, and only the shape of the bias.
    tensors = mean.contiguous(), rstd.contiguous(), gamma, gamma
    return partial(torch.ops.aten.native_layer_norm_backward, dy, x, gamma.shape, *tensors, _ALL)


def _layer(
    torch: Torch, dy: Any, x: Any, variance: Any, mean: Any, gamma: Any, *, epsilon: float
) -> Prepared:
    return _layer_v3(torch, dy, x, _rstd(variance, epsilon), mean, gamma)


def _batch(
    torch: Torch,
    dy: TorchTensor,
    x: TorchTensor,
    scale: TorchTensor,
    mean: TorchTensor,
    rstd: TorchTensor,
    _: Any,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> Prepared:
    need(x.numel(), "takes no empty batch")
    images = [channels_first(each, data_format) for each in (dy, x)]
    statistics = (None, None, mean, rstd) if is_training else (mean, rstd, None, None)
    function = torch.ops.aten.native_batch_norm_backward
    backward = partial(function, *images, scale, *statistics, is_training, epsilon, _ALL)
    if images[1] is x:
        return backward

    def call() -> tuple[Any, ...]:
        dx, *rest = backward()
        return in_format(dx, data_format), *rest

    return call


def _group(
    torch: Torch, dy: Any, mean: Any, rstd: Any, x: Any, gamma: Any, *, num_groups: int
) -> Prepared:
    images = (dense_like(each, x) for each in (dy, x))
    others = (each.contiguous() for each in (mean, rstd, gamma))
    function = torch.ops.aten.native_group_norm_backward
    return partial(function, *images, *others, *group_sizes(x, num_groups), _ALL)


def _instance(
    torch: Torch, dy: Any, x: Any, variance: Any, mean: Any, gamma: Any, *, epsilon: float
) -> Prepared:
    """As a group norm with a group for each channel."""
    need(x.numel(), "needs an image with elements")
    layout = "NCHW" if mean.shape[1] == x.shape[1] == len(gamma) else "NHWC"
    dy, x = (channels_first(each, layout) for each in (dy, x))
    mean, rstd = (each.reshape(x.shape[:2]) for each in (mean, _rstd(variance, epsilon)))
    backward = _group(torch, dy, mean, rstd, x, gamma, num_groups=len(gamma))

    def call() -> tuple[Any, ...]:
        dx, *rest = backward()
        return in_format(dx, layout), *rest

    return call


SPELLINGS = [
    Spellings(
        op,
        TorchFunction(f"aten.native_{norm}_norm_backward.default", respell=call, borrowed=borrowed),
        not_in=[Vendor.ACLNN],
    )
    for op, norm, call, borrowed in (
        ("layer_norm_grad_v3", "layer", _layer_v3, False),
        ("layer_norm_grad", "layer", _layer, True),
        ("batch_norm_grad", "batch", _batch, False),
        ("group_norm_grad", "group", _group, False),
        ("instance_norm_grad", "group", _instance, True),
    )
]
