"""Where each element of a packed or blocked tensor lies."""

import numpy as np
import pytest

from opconform._casefiles import read_cases
from opconform._model import storage
from opconform._model.formats import BLOCKED_FORMATS, Blocking
from opconform._model.tensor import Tensor
from opref import operators
from opref.dtypes import DTYPES, bits, from_bits, pack, unpack
from support.harness import opconform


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
        ("FRACTAL_Z_3D", (20, 19, 2, 1, 3), (12, 2, 16, 16), (17, 18, 1, 0, 2), (11, 1, 1, 2)),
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
    tensor = Tensor((3, 5), dtype, format="FRACTAL_NZ")
    assert bits(tensor.padding(stored)).tolist() == [0] * (16 * last - 15)
    tensor.fill_padding(stored, 0x11)
    assert bits(tensor.padding(stored)).all()
    assert tensor.decode(stored).tobytes() == values.tobytes()


def test_groups_lie_along_a_diagonal_until_they_fill_a_block():
    weight = np.arange(1, 193, dtype=np.int16).reshape(1, 1, 4, 48)  # six groups of 8 by 4
    format = BLOCKED_FORMATS["FRACTAL_Z"].blocked(Blocking("HWCN", groups=6))
    stored = format.arrange(weight)
    assert stored.shape == (2, 2, 16, 16)  # four groups, and then two
    assert stored[0, 1, 8:, 12:].tolist() == weight[0, 0, :, 24:32].T.tolist()
    assert stored[1, 0, 8:, 4:8].tolist() == weight[0, 0, :, 40:].T.tolist()
    assert np.count_nonzero(stored) == weight.size
    np.testing.assert_array_equal(format.restore(stored, weight.shape), weight)


def read(folder, text):
    (folder / "rows.csv").write_text(text)
    return list(read_cases([folder / "rows.csv"], operators(), note=pytest.fail))


def test_a_row_chooses_the_block_and_the_order_of_axes(tmp_path):
    eights, last, itself, misfit = read(
        tmp_path,
        "op_name,input_dtypes,input_shapes,input_ori_shapes,input_formats,input_ori_formats\n"
        'abs,float32,"((2,3,3,5,8),)","((2,19,3,5),)",NC1HWC0,NCHW\n'
        'abs,float16,"((2,2,3,5,16),)","((2,3,5,19),)",NC1HWC0,NHWC\n'
        'abs,float16,"((1,1,16,16),)","((1,1,16,16),)",NZ,FRACTAL_NZ\n'
        'abs,float32,"((2,2,3,5,8),)","((2,19,3,5),)",NC1HWC0,\n',
    )
    assert eights.inputs[0].stored.shape == (2, 3, 3, 5, 8)
    assert (last.inputs[0].shape, last.inputs[0].blocking) == ((2, 3, 5, 19), Blocking("NHWC"))
    assert not itself.inputs[0].is_encoded
    assert misfit.status == "unsupported"
    assert "as (2, 3, 3, 5, 8), not (2, 2, 3, 5, 8)" in misfit.findings[0].message


def test_aclnn_and_pytorch_rows_block_their_storage(tmp_path):
    given, usual, viewed = read(
        tmp_path,
        "api_name,tensor_dtypes,tensor_view_shapes,tensor_formats,tensor_storage_shapes,"
        "tensor_view_strides\n"
        'aclnnAbs,float32,"((20,9),(20,9))",NZ,"((2,2,16,8),(2,2,16,8))",\n'
        'torch.abs,float16,"((20,9),)",FRACTAL_NZ,,\n'
        'torch.abs,float16,"((20,9),)",FRACTAL_NZ,,"((1,20),)"\n',
    )
    assert [x.stored.shape for x in given.tensors] == [(2, 2, 16, 8)] * 2
    assert usual.inputs[0].stored.shape == (1, 2, 16, 16)
    assert "no views of a tensor in FRACTAL_NZ" in viewed.findings[0].message


def test_the_older_columns_of_files_are_read(tmp_path):
    np.float32([1, 2]).tofile(tmp_path / "static.bin")
    head = "op_name,input_shapes,input_dtypes,manual_input_data_binaries,ub_tail\n"
    cells = ("()", "('static.bin',)", "('absent.bin',),('static.bin',)")
    empty, *cases = read(tmp_path, head + "".join(f'abs,"(2,)",f32,"{x}",1\n' for x in cells))
    assert not empty.inputs[0].fixed
    assert [case.inputs[0].source.draw((2,), "float32").tolist() for case in cases] == [[1, 2]] * 2


PADDED = """testcase_name,op_name,input_dtypes,input_shapes,input_ori_shapes,input_formats,\
input_ori_formats,output_shapes,output_ori_shapes,output_formats,output_ori_formats
""" + "".join(
    f'{op},{op},f32{2 * """,STORED,"((2,3,5,3),)",NC1HWC0,NHWC"""}\n'
    for op in ("cos", "exp", "abs", "neg", "relu")
).replace("STORED", '"((2,1,3,5,8),)"')
KERNELS = """
import numpy as np

def cos(x, out, packed):  # whole blocks, which leaves 1 in the padding
    out[...] = np.cos(x)

def exp(x, out, packed):
    out[..., :3], out[..., 3:] = np.exp(x[..., :3]), 0

def abs(x, out, packed):
    out[..., :3] = np.abs(x[..., :3])

def neg(x, out, packed):
    out[..., :3], out[..., 3:] = -x[..., :3], 1

def relu(x, out, packed):
    out[...] = np.maximum(x, x[..., 3:4])
"""


def test_padding_that_is_spoiled_or_reaches_a_result_is_caught(tmp_path):
    (tmp_path / "rows.csv").write_text(PADDED)
    (tmp_path / "kernels.py").write_text(KERNELS)
    done = opconform(tmp_path, "run", "rows.csv", "--backend=py:kernels.py", "--jobs=1")
    failed = dict.fromkeys(("abs", "neg", "relu"), "fail")
    assert done.statuses() == {"cos": "pass", "exp": "pass", **failed}
    assert "left 150 elements of the padding of output y other than zero" in done.out
    assert "of output y depend on the padding of an input" in done.out
