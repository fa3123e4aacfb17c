"""Takes arrays, dtypes and modules of either library, without importing PyTorch for numpy's."""

import copy
import sys
from typing import Any

import numpy as np

from opref.dtypes import DTYPES, Array, dtype_name


def is_tensor(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_module(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].nn.Module)


def as_array(x: Any) -> Array:
    if not is_tensor(x):
        return np.asarray(x)
    from opref._propagation.torch_front import array_of

    return array_of(x)


def named_dtype(dtype: Any) -> str:
    """The name of a dtype that is given by name, or as numpy's or PyTorch's."""
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = dtype_name(np.dtype(dtype))
    name = next((r.name for r in DTYPES.values() if r.numpy.name == name), name)
    if name not in DTYPES:
        raise ValueError(f"{dtype!r:.60} is not a dtype's name; there are {', '.join(DTYPES)}")
    return name


class ModuleFunction:
    """Calls a copy of a module whose parameters have the dtype of its first float input."""

    def __init__(self, module: Any) -> None:
        self.module = copy.deepcopy(module).cpu()
        self.__wrapped__ = type(module).forward
        self._cast: dict[Any, Any] = {}

    def beside(self, inputs: tuple[Any, ...]) -> Any:
        from torch.utils._python_dispatch import _disable_current_modes

        floats = (x.dtype for x in inputs if is_tensor(x) and x.is_floating_point())
        dtype = next((dtype for dtype in floats if dtype.itemsize > 1), None)
        with _disable_current_modes():
            if dtype not in self._cast:
                own = next((x.dtype for x in self.module.parameters()), None)
                as_it_is = dtype in (
                    None,
                    own,
                )  # which keeps a float32 buffer beside 16-bit weights
                self._cast[dtype] = (
                    self.module if as_it_is else copy.deepcopy(self.module).to(dtype)
                )
            # What `forward` keeps on the module must not outlive the run. The tensors are shared.
            chosen = self._cast[dtype]
            shared = {id(x): x for x in (*chosen.parameters(), *chosen.buffers())}
            return copy.deepcopy(chosen, shared)

    def __call__(self, *inputs: Any, **attrs: Any) -> Any:
        return self.beside(inputs)(*inputs, **attrs)
