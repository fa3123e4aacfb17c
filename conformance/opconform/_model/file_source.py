"""An input's or a golden output's values in a file."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opconform._model import storage
from opconform._model.dtype_names import NAMES
from opconform._model.tensor import View
from opref.dtypes import (
    DTYPES,
    Array,
    Shape,
    bits,
    cast_to,
    is_complex,
)


@dataclass(frozen=True)
class File:
    """A .bin, .npy or .pt file. With a `view`, it holds the tensor's whole storage."""

    path: Path
    view: View | None = None

    def check(self, shape: Shape, dtype: str) -> None:
        """Raise ValueError unless the file can fill such a tensor. Its data stays on disk."""
        self._mapped(shape, dtype)

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator | None = None) -> Array:
        values = np.array(cast_to(self._mapped(shape, dtype), dtype)).reshape(-1)
        if self.view is None:
            return values.reshape(shape)
        strides = [stride * values.itemsize for stride in self.view.strides]
        start = bits(values)[self.view.offset :]
        return np.lib.stride_tricks.as_strided(start, shape, strides).copy().view(values.dtype)

    def _mapped(self, shape: Shape, dtype: str) -> Array:
        path, count = Path(self.path), self.view.storage if self.view else math.prod(shape)
        load = _LOADERS.get(path.suffix.lower())
        if load is None:
            raise ValueError("its name must end in .bin, .npy or .pt")
        try:
            if not path.is_file():
                raise ValueError("there is no such file")
            values = load(path, dtype)
        except OSError as error:
            raise ValueError(error.strerror or str(error)) from None
        if DTYPES[dtype].bits < 8 and load is _load_bin and values.size == count + count % 2:
            return values[:count]  # without the spare half of the last byte
        if values.size != count:
            raise ValueError(f"it holds {values.size} elements, but the tensor needs {count}")
        return values


def _load_bin(path: Path, dtype: str) -> Array:
    size = path.stat().st_size
    if DTYPES[dtype].bits < 8:
        count = size * 8 // DTYPES[dtype].bits
        return storage.decode(np.fromfile(path, np.uint8), (count,), dtype, storage.PLAIN)
    if size % DTYPES[dtype].size_of(1):
        raise ValueError(f"its {size} bytes are not a whole number of {dtype} elements")
    return np.memmap(path, DTYPES[dtype].numpy, "r") if size else np.empty(0, DTYPES[dtype].numpy)


def _load_npy(path: Path, dtype: str) -> Array:
    try:
        values: Array = np.lib.format.open_memmap(path, "r")  # which never unpickles
    except OSError:
        raise
    except Exception as error:  # a damaged header raises all sorts
        raise ValueError(f"it is not a .npy file of numbers ({error})") from None
    if (
        values.dtype.kind in ("biufc" if is_complex(dtype) else "biuf")
        or values.dtype == DTYPES[dtype].numpy
    ):
        return values
    if values.dtype.kind == "V" and values.itemsize == DTYPES[dtype].size_of(1):
        return values.view(DTYPES[dtype].numpy)  # how numpy saves bfloat16 and float8
    raise ValueError(f"it holds {values.dtype}, which cannot become {dtype}")


def _load_pt(path: Path, dtype: str) -> Array:
    try:
        import torch
    except ImportError:
        raise ValueError("reading a .pt file needs PyTorch, which is not installed") from None
    try:
        tensor = torch.load(path, map_location="cpu", weights_only=True, mmap=True).detach()
        kind = DTYPES[NAMES[str(tensor.dtype).removeprefix("torch.")]].numpy
        values: Array = (
            tensor.resolve_conj().contiguous().reshape(-1).view(torch.uint8).numpy().view(kind)
        )
    except Exception:
        raise ValueError("it is not one real tensor that PyTorch can load safely") from None
    return values


_LOADERS = {".bin": _load_bin, ".npy": _load_npy, ".pt": _load_pt}
