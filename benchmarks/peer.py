"""PyTorch's side of a row: the torch backend's call on the same memory, or its fused AdamW."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from opconform._backends.torch import prepare
from operands import Operands
from opref.dtypes import Array, dtype_name
from opref.spec import Attrs
from timing import Timed

SAMPLED = 4099
# Both sides must compute the same function. How well they round is `opconform run`'s to judge.
TOLERANCES = {"bfloat16": 0.1, "float16": 0.02}
TOLERANCE, RANDOM_TOLERANCE = 0.001, 0.05
# In 16 bits a few elements may fall on the other side of a step, as in floor_div.
OUTLIERS = 0.02
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Spares PyTorch a page fault for every 4 KiB of the results and temporaries it allocates."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def as_tensor(array: Array) -> torch.Tensor:
    raw = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return raw.view(getattr(torch, dtype_name(array.dtype)))


def peer_call(operands: Operands) -> Timed:
    """Raises `Unsupported` if PyTorch has no such function."""
    inputs: list[Any] = [None if array is None else as_tensor(array) for array in operands.inputs]
    outputs = [as_tensor(array) for array in operands.outputs]
    if operands.op.name in ("adamw_update", "multi_adamw_update"):
        return _fused_adamw(inputs[:-1], operands.call.attrs)
    if operands.op.name == "mse_loss":  # its out= form first grows `out` to the inputs' shape
        return partial(torch.nn.functional.mse_loss, *inputs, **operands.call.attrs)
    return prepare(operands.op, inputs, outputs, operands.call.attrs)


def _fused_adamw(tensors: Sequence[Any], attrs: Attrs) -> Timed:
    lr, eta, wd = (attrs[n] if n in attrs else attrs[f"{n}s"][0] for n in ("lr", "eta", "wd"))
    weights, grads, means, variances = (list(tensors[i::4]) for i in range(4))
    steps = [torch.tensor(1e6)] * len(weights)  # so late that no bias is left to correct
    return partial(
        torch._fused_adamw_, weights, grads, means, variances, [], steps,
        lr=eta * lr, weight_decay=wd / lr, beta1=attrs["beta1"], beta2=attrs["beta2"],
        eps=attrs["epsilon"], amsgrad=False, maximize=False,
    )  # fmt: skip


def sample(tensor: torch.Tensor) -> Array:
    flat = tensor.reshape(-1)
    return flat[:: len(flat) // SAMPLED | 1].to(torch.float64, copy=True).numpy()


def differing(mine: Array, theirs: Array, tolerance: float, step: float = 0) -> str | None:
    """The share of two samples that differs, if it is more than outliers."""
    typical = np.median(np.abs(np.nan_to_num(mine)))
    close = np.isclose(theirs, mine, tolerance, tolerance * typical + step, equal_nan=True)
    return f"{1 - close.mean():.0%}" if close.mean() < 1 - OUTLIERS else None


def disagreement(operands: Operands, native: Timed, peer: Timed) -> str | None:
    """Makes each call once on the same inputs, and names an output on which they differ."""
    outputs = [as_tensor(array) for array in operands.outputs]
    if in_place := bool(operands.aliases):
        operands.fill()
    native()
    ours = [sample(output) for output in outputs]
    if in_place:
        operands.fill()
    else:  # or a peer that wrote nothing would agree
        for array in operands.outputs:
            array.reshape(-1).view(np.uint8).fill(1)
    returned: Any = peer()
    results = outputs if in_place else returned if isinstance(returned, tuple) else [returned]
    dtypes = [tensor.dtype for tensor in operands.case.tensors]
    tolerance = max(TOLERANCES.get(dtype, TOLERANCE) for dtype in dtypes)
    step = 2**-24 if "float16" in dtypes else 0  # between subnormals, where mse_loss_grad ends up
    for position, (mine, theirs) in enumerate(zip(ours, map(sample, results), strict=True)):
        if operands.op.random:
            tolerance = RANDOM_TOLERANCE
            mine, theirs = (np.array([x.mean(), x.std()]) for x in (mine, theirs))
        if fault := differing(mine, theirs, tolerance, step):
            return f"{fault} of output {position} differs"
    return None
