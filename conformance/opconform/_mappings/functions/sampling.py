"""Random samplers."""

import math
from functools import partial

from opconform._mappings import py_params as py
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import Spellings
from opref.dtypes import Array


def _uniform(
    torch: Torch, _: TorchTensor, *, out: TorchTensor, low: float, high: float, seed: int
) -> Prepared:
    generator = torch.Generator(out.device).manual_seed(seed)
    return partial(out.uniform_, low, high, generator=generator)


def _uniform_like(torch: Torch, x: TorchTensor, *, low: float, high: float, seed: int) -> Prepared:
    generator = torch.Generator(x.device).manual_seed(seed)
    return partial(torch.ops.aten.uniform, x, low, high, generator=generator)


def _mxnet_zipfian(
    _: str, classes: Array, *, out: list[Array], num_sampled: int, range_max: int
) -> list[MXNetCall]:
    """MXNet writes this in Python, in mxnet.ndarray.contrib."""
    samples, *counts = out
    span = math.log(range_max + 1)

    def count(of: Array, into: Array) -> MXNetCall:
        wide = MXNetCall("Cast", of, dtype="float64")
        above, below = (MXNetCall("_plus_scalar", wide, scalar=k) for k in (2.0, 1.0))
        ratio = MXNetCall("broadcast_div", above, below)
        share = MXNetCall("_div_scalar", MXNetCall("log", ratio), scalar=span)
        return MXNetCall("_mul_scalar", share, out=into, scalar=num_sampled)

    drawn = MXNetCall("_random_uniform", low=0, high=span, shape=(num_sampled,), dtype="float64")
    from_zero = MXNetCall("_minus_scalar", MXNetCall("exp", drawn), scalar=1)
    whole = MXNetCall("Cast", from_zero, dtype="int64")
    draw = MXNetCall("_mod_scalar", whole, out=samples, scalar=range_max)
    return [draw, count(classes, counts[0]), count(samples, counts[1])]


SPELLINGS = [
    Spellings(
        "uniform_like",
        TorchFunction(
            "aten.uniform_",
            aten=["uniform", "rand_like"],
            respell=_uniform,
            respell_as={"uniform": _uniform_like},
        ),
        MXNetOperator(
            "_random_uniform_like", [py.tensor("data"), py.keyword("low"), py.keyword("high")]
        ),
    ),
    Spellings("rand_zipfian", MXNetOperator("contrib.rand_zipfian", respell=_mxnet_zipfian)),
]
