"""A defect that a variant states exactly. A profile may choose it, but it is no convention."""

import numpy as np
import pytest

import opref
from opconform._expectations.file import Expectations
from opconform._model.settings import Settings
from opconform._model.severity import worst_of
from support.kernels import judge, probe

U8, I8, PAIRS = np.uint8, np.int8, "saturating_pairs"
CASE = "probe/matmul_integer/dtype/uint8-int8-int32/ordinary"


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (U8([255, 255, 255]), I8([127, 127, 127]), 32767 + 255 * 127),
        (U8([255, 255]), I8([-128, -128]), -32768),
        (U8([0, 255, 255, 0]), I8([127] * 4), 2 * 255 * 127),
        (I8([127, 127]), U8([255, 255]), 32767),
        (I8([127, 127]), I8([127, 127]), 32767 - 128 * 254),
        (U8([255, 255]), U8([255, 255]), 2 * 255 * 255),
    ],
)
def test_neighbouring_products_saturate(a, b, expected):
    assert opref.matmul_integer(a, b, variant=PAIRS) == expected


def test_the_padding_takes_part_as_the_zero_point():
    x, weight = U8([[[[254]]]]), I8([[[[127, 127]]]])
    y = opref.conv_integer(x, weight, U8(255), padding=(0, 1), variant=PAIRS)
    assert y.ravel().tolist() == [32767 - 255 * 254] * 2


def saturating(call):
    inputs = [buffer and buffer.array for buffer in call.inputs]
    call.outputs[0].array[...] = call.op(*inputs, variant=PAIRS)


@pytest.mark.parametrize(
    ("profile", "status"),
    [
        ('tolerate = ["convention"]', "fail"),
        (f'tolerate = ["{PAIRS}"]', "tolerated"),
        (f'variant = [{{ name = "{PAIRS}", or_contract = true }}]', "pass"),
    ],
)
def test_only_its_name_excuses_it(tmp_path, profile, status):
    (tmp_path / "x.toml").write_text(f"format = 1\n[profile]\n{profile}")
    case = Expectations(Settings(expect=str(tmp_path / "x.toml")), print).admit(probe(CASE))
    assert judge(case, saturating).status == status


def test_it_is_named_and_stays_wrong():
    findings = judge(probe(CASE), saturating).findings
    assert worst_of(findings) == "wrong"
    assert any(each.kind == "variant" and PAIRS in each.message for each in findings)
