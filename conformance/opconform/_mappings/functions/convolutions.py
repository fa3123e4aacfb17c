"""Convolutions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CParam, CType
from opconform._mappings.conversions import Conversion, need, only
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor
from opconform._mappings.windows import even_padding, for_each_axis, has_axes
from opref.dtypes import Shape
from opref.spec import Spec

_Values = Mapping[str, Any]
_aclnn = partial(AclnnFunction, header="convolution", library=OpApi.NN, only_if_named=True)


def _starts_first(padding: Any, image: Shape) -> Any:
    """aclnn keeps the two ends of an axis together."""
    has_ends = isinstance(padding, tuple) and len(padding) == 2 * (len(image) - 2)
    return (*padding[::2], *padding[1::2]) if has_ends else padding


def _ends_together(padding: Shape, image: Shape) -> Shape:
    if len(padding) != 2 * (rank := len(image) - 2):
        return padding
    return tuple(end for axis in range(rank) for end in padding[axis::rank])


_STEPS = (
    c.value(CType.INT_ARRAY, "stride", "stride"),
    c.value(CType.INT_ARRAY, "padding", "padding", Conversion(_starts_first, _ends_together)),
    c.value(CType.INT_ARRAY, "dilation", "dilation"),
)


def _geometry(transposed: bool, groups: CType) -> list[CParam]:
    extra = c.unmapped(CType.INT_ARRAY, "outputPadding")
    return [
        *_STEPS,
        c.fixed(CType.BOOL, "transposed", transposed),
        replace(extra, target="output_padding") if transposed else extra,
        c.value(groups, "groups", "groups"),
    ]


def _depthwise(values: _Values, tensors: Mapping[str, Spec]) -> _Values:
    has_axes(2)(values, tensors)
    window = tensors["weight"].shape[2:] if "weight" in tensors else None
    only(values.get("kernelSize") == window, "if kernelSize is the weight's")
    return {"groups": tensors["x"].shape[1]}


def _all_gradients(rank: int, values: _Values, tensors: Mapping[str, Spec]) -> _Values:
    only(values.get("outputMask") == (True,) * 3, "if outputMask asks for all three gradients")
    return has_axes(rank)(values, tensors)


def _in_rows(rank: int, transposed: bool) -> Iterator[AclnnFunction | TorchFunction]:
    """The functions that serve every rank, in both directions."""
    weight, bias, mode = c.tensor("weight", "weight"), c.tensor("bias", "bias"), c.cube_math_type()
    geometry = _geometry(transposed, CType.INT64)
    params = [c.tensor("input", "x"), weight, bias, *geometry, c.output("output"), mode]
    yield _aclnn("aclnnConvolution", params, implies=has_axes(rank))
    if rank == 2 and not transposed:
        window = c.unmapped(CType.INT_ARRAY, "kernelSize")
        params = [c.tensor("self", "x"), weight, window, bias, *_STEPS, c.output("out"), mode]
        yield _aclnn("aclnnConvDepthwise2d", params, implies=_depthwise, irrelevant=["groups"])
    yield TorchFunction(
        "torch.ops.aten.convolution",
        [
            *(py.tensor("x"), py.tensor("weight"), py.tensor("bias", optional=True)),
            *map(py.keyword, ("stride", "padding", "dilation", "groups")),
            py.fixed("transposed", transposed),
            (py.keyword if transposed else py.redundant)("output_padding"),
        ],
        aliases=["torch.convolution"],
        method=Method.NONE,
        borrowed=True,
        rows=True,
        implies=has_axes(rank),
    )


def _steps(x: TorchTensor, attrs: dict[str, Any]) -> dict[str, Any]:
    """The attributes, each list with a value for each axis."""
    rank, names = x.ndim - 2, attrs.keys() & {"stride", "dilation", "output_padding"}
    lists = {name: for_each_axis(attrs[name], rank) for name in names}
    return {**lists, "padding": even_padding(attrs["padding"], rank), "groups": attrs["groups"]}


def _convolution(
    name: str, torch: Torch, x: TorchTensor, weight: TorchTensor, bias: Any, **attrs: Any
) -> Prepared:
    return partial(getattr(torch, name), x, weight, bias, **_steps(x, attrs))


def _spellings(name: str, rank: int) -> Spellings:
    function = TorchFunction(
        f"torch.nn.functional.{name}",
        aliases=[f"torch.{name}"],
        method=Method.NONE,
        aten=[name],
        respell=partial(_convolution, name),
    )
    return Spellings(name, function, *_in_rows(rank, "transpose" in name))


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


def _gradient(forward: str, rank: int) -> Spellings:
    params = [
        *(c.tensor("gradOutput", "grad"), c.tensor("input", "x"), c.tensor("weight", "weight")),
        c.unmapped(CType.INT_ARRAY, "biasSizes"),
        *_geometry("transpose" in forward, CType.INT32),
        c.unmapped(CType.BOOL_ARRAY, "outputMask"),
        c.cube_math_type(),
        *(c.output("gradInput"), c.output("gradWeight", 1), c.output("gradBias", 2)),
    ]
    function = _aclnn(
        "aclnnConvolutionBackward",
        params,
        header="convolution_backward",
        implies=partial(_all_gradients, rank),
    )
    return Spellings(f"{forward}_grad", _BACKWARD, function)


_RANKS = {f"{kind}{rank}d": rank for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)}

SPELLINGS = [
    *(_spellings(name, rank) for name, rank in _RANKS.items()),
    *(_gradient(name, rank) for name, rank in _RANKS.items()),
    Spellings(
        "col2im",
        TorchFunction("torch.nn.functional.fold", aten=["col2im"], respell=_col2im),
        not_in=[Vendor.ACLNN],
    ),
    *(Spellings(op, not_in=NEITHER) for op in ("conv_integer", "qlinear_conv", "deform_conv2d")),
]
