"""Elementwise arithmetic on several tensors."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import NEGATED, UNCHANGED, need, only
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import one_dtype, with_trailing_axes
from opconform._mappings.spellings import NEITHER, Spellings, Vendor
from opref.dtypes import Array, dtype_name, is_float
from opref.spec import Spec


def _with_scalar(
    name: str, torch: Torch, x: TorchTensor, *, out: TorchTensor, value: float
) -> Prepared:
    need(x.is_floating_point(), "gives floats for an integer tensor and a float")
    return partial(getattr(torch, name), x, value, out=out)


def _mxnet_with_scalar(name: str, x: Array, *, out: Array, value: float) -> MXNetCall:
    need(is_float(dtype_name(x.dtype)), "truncates the scalar for an integer tensor")
    return MXNetCall(name, x, out=out, scalar=value)


def _mxnet_promoting(classic: str, numpy_style: str) -> MXNetOperator:
    """Only the numpy-style operator takes a mix of dtypes."""

    def respell(_: str, x1: Array, x2: Array, *, out: Array) -> MXNetCall:
        name = classic if x1.dtype == x2.dtype == out.dtype else numpy_style
        return MXNetCall(name, x1, x2, out=out)

    return MXNetOperator(classic, aliases=[numpy_style], respell=respell)


def _bias_add(
    torch: Torch, x: TorchTensor, bias: TorchTensor, *, out: TorchTensor, data_format: str
) -> Prepared:
    rank = x.ndim - 1 if data_format.startswith("NC") else 1
    return partial(torch.add, x, with_trailing_axes(bias, rank), out=out)


def _divide(
    integer_rounding: str, torch: Torch, x1: TorchTensor, x2: TorchTensor, *, out: TorchTensor
) -> Prepared:
    mode = None if out.is_floating_point() or out.is_complex() else integer_rounding
    return partial(torch.div, x1, x2, rounding_mode=mode, out=out)


def _quotient(name: str, torch: Torch, x1: TorchTensor, x2: TorchTensor) -> Prepared:
    return partial(getattr(torch, name), x1, x2)


def _lerp(
    torch: Torch, start: TorchTensor, end: TorchTensor, weight: TorchTensor, *, out: TorchTensor
) -> Prepared:
    one_dtype(start, weight)
    return partial(torch.lerp, start, end, weight, out=out)


def _axpy(
    torch: Torch, x1: TorchTensor, x2: TorchTensor, *, out: TorchTensor, alpha: float
) -> Prepared:
    need(x1.is_floating_point(), "scales integers exactly, and not in float32")
    return partial(torch.add, x1, x2, alpha=alpha, out=out)


def _axpy_v2(
    torch: Torch, x1: TorchTensor, x2: TorchTensor, alpha: TorchTensor, *, out: TorchTensor
) -> Prepared:
    is_number = alpha.numel() == 1 and alpha.ndim <= max(x1.ndim, x2.ndim)
    need(is_number and not x1.is_floating_point(), "takes only one integer as this alpha")
    return partial(torch.add, x1, x2, alpha=alpha.item(), out=out)


def _of_integers(verb: str, _: Mapping[str, Any], tensors: Mapping[str, Spec]) -> dict[str, Any]:
    kinds = ("int",) if verb == "sub" else ("int", "uint")  # which must hold the negated alpha
    only("x1" in tensors and tensors["x1"].dtype.startswith(kinds), f"for {' and '.join(kinds)}")
    return {}


def _with_alpha(*, floats: bool) -> Iterator[AclnnFunction | TorchFunction]:
    """The rows of add and sub whose alpha is not 1. With floats, `other` may be a number."""
    for verb, sign in (("add", UNCHANGED), ("sub", NEGATED)):
        scope: Any = {"floats_only": True} if floats else {"implies": partial(_of_integers, verb)}
        others = {"": (c.tensor("other", "x2"), py.tensor("x2"))}
        if floats:
            others["s"] = c.scalar("other", "x2"), py.keyword("other", "x2")
        for suffix, (in_c, in_python) in others.items():
            params = [c.tensor("self", "x1"), in_c, c.scalar("alpha", "alpha", sign)]
            yield AclnnFunction(
                f"aclnn{verb.title()}{suffix}",
                [*params, c.output("out")],
                header=verb,
                only_if_named=True,
                borrowed=True,
                **scope,
            )
            yield TorchFunction(
                f"torch.{verb}",
                [py.tensor("x1"), in_python, py.keyword("alpha", conversion=sign, default=1)],
                borrowed=True,
                rows=True,
                respell=_axpy if floats else _axpy_v2,
                **scope,
            )


SPELLINGS = [
    Spellings(
        "add",
        AclnnFunction(
            "aclnnAdd",
            [
                c.tensor("self", "x1"),
                c.tensor("other", "x2"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.output("out"),
            ],
        ),
        TorchFunction(
            "torch.add", [py.tensor("x1"), py.tensor("x2"), py.fixed("alpha", 1, default=1)]
        ),
        _mxnet_promoting("broadcast_add", "_npi_add"),
    ),
    Spellings(
        "adds",
        AclnnFunction(
            "aclnnAdds",
            [
                c.tensor("self", "x"),
                c.scalar("other", "value"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.output("out"),
            ],
            header="add",
            floats_only=True,
        ),
        TorchFunction(
            "torch.add",
            [py.tensor("x"), py.keyword("other", "value"), py.fixed("alpha", 1, default=1)],
            floats_only=True,
            respell=partial(_with_scalar, "add"),
        ),
        MXNetOperator("_plus_scalar", respell=_mxnet_with_scalar),
    ),
    Spellings(
        "add_n",
        AclnnFunction(
            "aclnnAddN",
            [c.value(CType.TENSOR_LIST, "tensors", "x"), c.output("out")],
            irrelevant=["N"],
        ),
        AclnnFunction(
            "aclnnSum",
            [c.value(CType.TENSOR_LIST, "tensors", "x"), c.output("out")],
            irrelevant=["N"],
            other_kernel=True,  # AccumulateNV2
        ),
        MXNetOperator(
            "add_n",
            respell=lambda name, x, *, out, N: MXNetCall(name, *x, out=out, num_args=len(x)),
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings("bias_add", TorchFunction("torch.add", borrowed=True, respell=_bias_add)),
    Spellings(
        "sub",
        AclnnFunction(
            "aclnnSub",
            [
                c.tensor("self", "x1"),
                c.tensor("other", "x2"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.output("out"),
            ],
        ),
        TorchFunction(
            "torch.sub", [py.tensor("x1"), py.tensor("x2"), py.fixed("alpha", 1, default=1)]
        ),
        MXNetOperator("broadcast_sub"),
        other_names=["subtract"],
    ),
    # After add, adds and sub, which take the rows whose alpha is 1.
    Spellings("axpy", *_with_alpha(floats=True)),
    Spellings("axpy_v2", *_with_alpha(floats=False)),
    Spellings(
        "mul",
        TorchFunction("torch.mul", aliases=["torch.multiply"]),
        _mxnet_promoting("broadcast_mul", "_npi_multiply"),
    ),
    Spellings(
        "muls",
        AclnnFunction(
            "aclnnMuls",
            [c.tensor("self", "x"), c.scalar("other", "value"), c.output("out")],
            header="mul",
            floats_only=True,
        ),
        TorchFunction(
            "torch.mul",
            [py.tensor("x"), py.keyword("other", "value")],
            floats_only=True,
            respell=partial(_with_scalar, "mul"),
        ),
        MXNetOperator("_mul_scalar", respell=_mxnet_with_scalar),
    ),
    Spellings(
        "real_div",
        AclnnFunction("aclnnDiv"),
        TorchFunction(
            "torch.div",
            floats_only=True,
            aten=["div", "divide", "true_divide"],
            respell=partial(_divide, "trunc"),
            respell_as={
                "divide": partial(_quotient, "divide"),
                "true_divide": partial(_quotient, "true_divide"),
            },
        ),
        _mxnet_promoting("broadcast_div", "_npi_true_divide"),
    ),
    Spellings(
        "div",
        AclnnFunction("aclnnDiv", floats_only=True),
        TorchFunction("torch.div", rows=False, respell=partial(_divide, "floor")),
        MXNetOperator("broadcast_div"),
    ),
    Spellings(
        "floor_div",
        AclnnFunction("aclnnFloorDivide"),
        TorchFunction("torch.floor_divide"),
        TorchFunction(
            "torch.div", [py.tensor("x1"), py.tensor("x2"), py.fixed("rounding_mode", "floor")]
        ),
    ),
    Spellings("div_no_nan", not_in=NEITHER),
    Spellings(
        "floor_mod",
        AclnnFunction("aclnnRemainderTensorTensor", header="remainder"),
        TorchFunction("torch.remainder"),
        MXNetOperator("broadcast_mod"),
    ),
    Spellings("mod", AclnnFunction("aclnnFmodTensor"), TorchFunction("torch.fmod")),
    Spellings(
        "pow",
        AclnnFunction(
            "aclnnPowTensorTensor",
            [c.tensor("self", "x1"), c.tensor("exponent", "x2"), c.output("out")],
        ),
        MXNetOperator("broadcast_power"),
        other_names=["power"],
    ),
    Spellings(
        "maximum",
        TorchFunction("torch.maximum", method=Method.PLAIN),
        MXNetOperator("broadcast_maximum"),
    ),
    Spellings(
        "minimum",
        TorchFunction("torch.minimum", method=Method.PLAIN),
        MXNetOperator("broadcast_minimum"),
    ),
    Spellings("squared_difference", not_in=NEITHER),
    Spellings(
        "lerp",
        AclnnFunction(
            "aclnnLerp",
            [
                c.tensor("self", "start"),
                c.tensor("end", "end"),
                c.tensor("weight", "weight"),
                c.output("out"),
            ],
            header="lerp_tensor",
        ),
        TorchFunction("torch.lerp", respell=_lerp),
    ),
    Spellings(
        "addcmul",
        AclnnFunction(
            "aclnnAddcmul",
            [
                c.tensor("self", "input_data"),
                c.tensor("tensor1", "x1"),
                c.tensor("tensor2", "x2"),
                c.scalar("value", "value"),
                c.output("out"),
            ],
        ),
        TorchFunction(
            "torch.addcmul",
            [
                py.tensor("input_data"),
                py.tensor("x1"),
                py.tensor("x2"),
                py.keyword("value", default=1),
            ],
        ),
    ),
    Spellings(
        "addcdiv",
        AclnnFunction(
            "aclnnAddcdiv",
            [
                c.tensor("self", "input_data"),
                c.tensor("tensor1", "x1"),
                c.tensor("tensor2", "x2"),
                c.scalar("value", "value"),
                c.output("out", const=True),
            ],
        ),
        TorchFunction(
            "torch.addcdiv",
            [
                py.tensor("input_data"),
                py.tensor("x1"),
                py.tensor("x2"),
                py.keyword("value", default=1),
            ],
        ),
    ),
]
