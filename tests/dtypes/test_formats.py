"""Where each element of a packed or blocked tensor lies."""

import numpy as np
import pytest

from opconform._casefiles import read_cases
from opconform._model import storage
from opconform._model.formats import BLOCKED_FORMATS
from opref import operators
from opref.dtypes import DTYPES, bits, from_bits, pack, unpack


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float4_e2m1"])
def test_the_first_element_takes_the_low_half(dtype):
    values = from_bits(np.arange(1, 16).reshape(3, 5), dtype)
    assert pack(values).tobytes().hex() == "21436587a9cbed0f"
    assert pack(values.T).tobytes().hex().startswith("612b")
    spare_set = pack(values) | np.uint8([0] * 7 + [0xF0])
    assert bits(unpack(spare_set, (3, 5), dtype)).tolist() == bits(values).tolist()
    with pytest.raises(ValueError, match="take 7 bytes, not 8"):
        unpack(spare_set, (14,), dtype)


@pytest.mark.parametrize(
    ("name", "shape", "stored", "place", "stored_place"),
    [
        ("NC1HWC0", (2, 19, 3, 5), (2, 2, 3, 5, 16), (1, 18, 2, 4), (1, 1, 2, 4, 2)),
        ("NDC1HWC0", (2, 19, 4, 3, 5), (2, 4, 2, 3, 5, 16), (1, 17, 3, 2, 0), (1, 3, 1, 2, 0, 1)),
        ("FRACTAL_Z", (20, 19, 3, 2), (12, 2, 16, 16), (17, 18, 1, 1), (6 + 3, 1, 1, 2)),
        ("FRACTAL_NZ", (2, 20, 35), (2, 3, 2, 16, 16), (1, 19, 33), (1, 2, 1, 3, 1)),
    ],
)
def test_an_element_lies_where_its_format_says(name, shape, stored, place, stored_place):
    values = np.arange(1, 1 + np.prod(shape), dtype=np.int16).reshape(shape)
    arranged = BLOCKED_FORMATS[name].arrange(values)
    assert (arranged.shape, arranged[stored_place]) == (stored, values[place])
    assert np.count_nonzero(arranged) == values.size
    np.testing.assert_array_equal(BLOCKED_FORMATS[name].restore(arranged, shape), values)


@pytest.mark.parametrize(("dtype", "last"), [("float8_e8m0", 32), ("int4", 64), ("float32", 16)])
def test_a_block_fills_32_bytes_and_its_padding_is_zero_bits(dtype, last):
    values = np.ones((3, 5), DTYPES[dtype].numpy)
    assert storage.stored_shape((3, 5), dtype, "FRACTAL_NZ") == (1, 1, 16, last)
    stored = storage.encode(values, dtype, "FRACTAL_NZ")
    assert not stored.ravel()[-1:].tobytes().strip(b"\0")
    assert storage.spoiled_padding(stored, (3, 5), dtype, "FRACTAL_NZ") == 0
    bits(stored).flat[-1] = 1
    assert storage.spoiled_padding(stored, (3, 5), dtype, "FRACTAL_NZ") == 1


def test_a_row_with_other_blocks_is_unsupported(tmp_path):
    (tmp_path / "row.csv").write_text(
        "testcase_name,op_name,input_dtypes,input_shapes,input_ori_shapes,input_formats\n"
        'eights,abs,float32,"((2,3,3,5,8),)","((2,19,3,5),)",NC1HWC0\n'
    )
    (result,) = read_cases([tmp_path / "row.csv"], operators(), note=print)
    assert result.status == "unsupported"
    assert "as (2, 2, 3, 5, 16), not (2, 3, 3, 5, 8)" in result.findings[0].message
