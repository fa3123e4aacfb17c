"""The few functions of TTK's that CANN's goldens import, for a machine without TTK."""

import en_dtypes
import ml_dtypes
import numpy as np
import torch

_NARROW = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def _giving(dtype):
    return lambda: dtype


numpy_bfloat16 = _giving(ml_dtypes.bfloat16)
numpy_float8_e4m3fn = _giving(ml_dtypes.float8_e4m3fn)
numpy_float8_e5m2 = _giving(ml_dtypes.float8_e5m2)
numpy_float8_e8m0 = _giving(en_dtypes.float8_e8m0)
numpy_float4_e1m2 = _giving(en_dtypes.float4_e1m2)
numpy_float4_e2m1 = _giving(en_dtypes.float4_e2m1)
numpy_hifloat8 = _giving(en_dtypes.hifloat8)


def numpy_to_torch_tensor(array, *_, **__):
    if array is None:
        return None
    array = np.array(array, order="C")
    if array.dtype.name not in _NARROW:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def torch_to_numpy_tensor(tensor, *_, **__):
    if tensor is None:
        return None
    name = str(tensor.dtype).removeprefix("torch.")
    if name not in _NARROW:
        return tensor.detach().numpy()
    words = getattr(torch, f"int{8 * tensor.element_size()}")
    return tensor.detach().view(words).numpy().view(getattr(ml_dtypes, name))
