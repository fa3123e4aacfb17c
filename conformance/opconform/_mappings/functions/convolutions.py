"""Convolutions."""

from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor
from opconform._mappings.windows import even_padding, for_each_axis


def _steps(x: TorchTensor, attrs: dict[str, Any]) -> dict[str, Any]:
    """The attributes, each list with a value for each axis."""
    rank, names = x.ndim - 2, attrs.keys() & {"stride", "dilation", "output_padding"}
    lists = {name: for_each_axis(attrs[name], rank) for name in names}
    return {**lists, "padding": even_padding(attrs["padding"], rank), "groups": attrs["groups"]}


def _convolution(
    name: str, torch: Torch, x: TorchTensor, weight: TorchTensor, bias: Any, **attrs: Any
) -> Prepared:
    return partial(getattr(torch, name), x, weight, bias, **_steps(x, attrs))


def _spellings(name: str) -> Spellings:
    function = TorchFunction(
        f"torch.nn.functional.{name}",
        aliases=[f"torch.{name}"],
        method=Method.NONE,
        aten=[name],
        respell=partial(_convolution, name),
    )
    return Spellings(name, function, not_in=[Vendor.ACLNN])


def _backward(
    torch: Torch, grad: TorchTensor, x: TorchTensor, weight: TorchTensor, **attrs: Any
) -> Prepared:
    steps = {"output_padding": [0] * (x.ndim - 2), **_steps(x, attrs)}
    return partial(
        torch.ops.aten.convolution_backward,
        *(grad, x, weight, [grad.shape[1]]),
        **steps,
        transposed="output_padding" in attrs,
        output_mask=[True] * 3,
    )


def _col2im(torch: Torch, x: TorchTensor, **attrs: Any) -> Prepared:
    need(len(attrs["output_size"]) == 2, "folds only images of two axes")
    size, window, dilation, stride = (
        for_each_axis(attrs[name], 2)
        for name in ("output_size", "kernel_size", "dilation", "stride")
    )
    padding = even_padding(attrs["padding"], 2)
    return partial(torch.ops.aten.col2im, x, size, window, dilation, padding, stride)


_BACKWARD = TorchFunction("aten.convolution_backward.default", respell=_backward)

SPELLINGS = [
    *(_spellings(f"{kind}{rank}d") for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)),
    *(
        Spellings(f"{forward}_grad", _BACKWARD, not_in=[Vendor.ACLNN])
        for forward in ("conv1d", "conv2d", "conv3d", "conv_transpose2d")
    ),
    Spellings(
        "col2im",
        TorchFunction("torch.nn.functional.fold", aten=["col2im"], respell=_col2im),
        not_in=[Vendor.ACLNN],
    ),
    *(Spellings(op, not_in=NEITHER) for op in ("conv_integer", "qlinear_conv", "deform_conv2d")),
]
