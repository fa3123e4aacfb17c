"""PyTorch's global switches, as a device needs them to be judged fairly.

By default its libraries may add in 16 bits, multiply float32 in fewer bits, and change the order
of a sum each time. All three would fail a right kernel.
"""

import contextlib
import functools
import os
from collections.abc import Iterator

import torch

_OFF = {
    "cuda": (
        "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
        "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
        "backends.cuda.matmul.allow_tf32",
        "backends.cudnn.allow_tf32",
        "backends.cudnn.benchmark",
    ),
    "npu": ("npu.matmul.allow_hf32", "npu.conv.allow_hf32"),
}
# Determinism would fill each new tensor, which costs time and hides what is never written.
_FILLING = "utils.deterministic.fill_uninitialized_memory"


@contextlib.contextmanager
def precise_and_repeatable(kind: str) -> Iterator[None]:
    """For this kind of device. A kernel's own file may set any of them back."""
    if kind == "cuda":  # cuBLAS repeats its results only with a workspace for each stream
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with contextlib.ExitStack() as stack:
        stack.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch.use_deterministic_algorithms(True, warn_only=True)
        for path in (*_OFF.get(kind, ()), _FILLING):
            *owners, name = path.split(".")
            with contextlib.suppress(AttributeError):  # each release has other switches
                owner = functools.reduce(getattr, owners, torch)
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, False)
        yield
