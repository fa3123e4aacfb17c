import ml_dtypes
import numpy as np
import pytest

from opnative import nd
from opnative._call.arrays import as_array

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_tensors_are_seen_without_a_copy(name):
    import torch

    tensor = torch.arange(6.0).reshape(2, 3).to(getattr(torch, name)).T[1:]
    array = as_array(tensor, "x")
    assert array.dtype == np.dtype(getattr(ml_dtypes, name, name))
    assert array.ctypes.data == tensor.data_ptr()
    del tensor
    assert array.astype("f4").tolist() == [[1, 4], [2, 5]]


def test_bfloat16_in_and_out():
    import torch

    x = torch.linspace(-2, 2, 12, dtype=torch.bfloat16).reshape(3, 4)
    out = torch.zeros(4, 3, dtype=torch.bfloat16).T
    assert nd.hardtanh(x, out=out) is out
    assert torch.equal(out, x.clamp(-1, 1))
    with pytest.raises(BufferError, match="detach"):
        nd.hardtanh(x.requires_grad_())
