"""Complex, e8m0 and packed tensors reach a function on PyTorch's tensors."""

import pytest

import opconform

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.peers


def verified(kernel, op, dtype, pattern):
    return opconform.verify(
        kernel, op, arrays="torch", dtypes=[dtype], cases=[pattern], isolate=False
    )


@pytest.mark.parametrize(("shifts", "ok"), [((0, 4), True), ((4, 0), False)])
def test_a_function_that_asks_for_them_gets_packed_bytes(shifts, ok):
    def cast(x, dst_type, packed):
        halves = torch.stack([x >> shift & 15 for shift in shifts], -1).flatten()
        return halves[: packed["x"].size].reshape(packed["x"].shape).float()

    assert verified(cast, "cast", "uint4", "*/dtype/uint4-float32/*").ok == ok


def test_e8m0_and_complex32_are_passed_and_returned():
    def cast(x, dst_type):
        return x.clone()

    assert verified(cast, "cast", "float8_e8m0", "*/dtype/float8_e8m0/*").ok
    assert verified(cast, "cast", torch.complex32, "*/dtype/complex32/*").ok
