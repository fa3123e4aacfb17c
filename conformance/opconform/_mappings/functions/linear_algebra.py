"""Scaled products, Einstein summation, determinants, windows, and what PyTorch only composes."""

from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import number
from opconform._mappings.spellings import NEITHER, Spellings, Vendor


def _addmm(
    torch: Torch,
    mat1: TorchTensor,
    mat2: TorchTensor,
    addend: TorchTensor,
    *,
    out: TorchTensor,
    beta: float,
    alpha: float,
    transpose_mat1: bool,
    transpose_mat2: bool,
) -> Prepared:
    need(addend is not None, "needs a tensor to add")
    a, b = mat1.T if transpose_mat1 else mat1, mat2.T if transpose_mat2 else mat2
    return partial(torch.addmm, addend, a, b, beta=beta, alpha=alpha, out=out)


def _scaled_products(stem: str, first: str, second: str) -> list[AclnnFunction]:
    """The function, and the one that replaces the tensor to add."""
    middle = [c.tensor(first, first), c.tensor(second, second)]
    middle += [c.scalar("beta", "beta"), c.scalar("alpha", "alpha")]
    forms = {
        stem: [c.tensor("self", "addend"), *middle, c.output("out")],
        f"Inplace{stem}": [c.updated("selfRef", "addend", 0), *middle],
    }
    return [
        AclnnFunction(
            f"aclnn{name}",
            [*params, c.cube_math_type()],
            header=stem.lower(),
            library=OpApi.NN,
            only_if_named=True,
        )
        for name, params in forms.items()
    ]


def _einsum(torch: Torch, operands: list[TorchTensor], *, equation: str) -> Prepared:
    return partial(torch.einsum, equation, list(operands))


def _window(name: str) -> Spellings:
    def respell(
        torch: Torch, size: TorchTensor, *, out: TorchTensor, dtype: str, **attrs: float
    ) -> Prepared:
        return partial(getattr(torch, name), number(size), *attrs.values(), dtype=out.dtype)

    function = TorchFunction(f"torch.{name}", method=Method.NONE, rows=False, respell=respell)
    return Spellings(name, function, not_in=[Vendor.ACLNN])


# PyTorch has none of these as one function with the contract's tensors.
_COMPOSED = (
    *("dft", "gru_layer", "last_arg_max", "last_arg_min", "lstm_layer", "maximum_n", "mean_n"),
    *("minimum_n", "rnn_layer", "shrink"),
)

SPELLINGS = [
    Spellings(
        "blas_gemm",
        *_scaled_products("Addmm", "mat1", "mat2"),
        TorchFunction(
            "torch.addmm",
            [
                *map(py.tensor, ("addend", "mat1", "mat2")),
                *(py.keyword(name, default=1) for name in ("beta", "alpha")),
            ],
            borrowed=True,  # a user's function of this name is given the calls of mat_mul_v3
            rows=True,
            respell=_addmm,
        ),
    ),
    Spellings("addbmm", *_scaled_products("Addbmm", "batch1", "batch2")),
    Spellings(
        "baddbmm",
        *_scaled_products("Baddbmm", "batch1", "batch2"),
        TorchFunction("torch.baddbmm", borrowed=True, rows=True),
    ),
    Spellings(
        "det",
        TorchFunction("torch.linalg.det", method=Method.NONE, aten=["linalg_det"]),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "einsum",
        TorchFunction("torch.einsum", method=Method.NONE, rows=False, respell=_einsum),
        AclnnFunction(
            "aclnnEinsum",
            [
                c.value(CType.TENSOR_LIST, "tensors", "operands"),
                c.value(CType.STRING, "equation", "equation"),
                c.output("output"),
            ],
            library=OpApi.NN,
            only_if_named=True,
        ),
    ),
    *map(_window, ("blackman_window", "hamming_window", "hann_window")),
    *(Spellings(name, not_in=NEITHER) for name in _COMPOSED),
]
