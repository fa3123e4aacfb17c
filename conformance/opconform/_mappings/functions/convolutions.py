"""Convolutions."""

from functools import partial
from typing import Any

from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings, Vendor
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


SPELLINGS = [
    _spellings(f"{kind}{rank}d") for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)
]
