import dataclasses
from pathlib import Path

import numpy as np
import pytest

import opref
from opconform._casefiles import format_case
from opconform._model.case import Case, Tolerance
from opconform._model.sources import Range, Values
from opconform._model.tensor import Tensor, View
from opref.dtypes import DTYPES
from support.kernels import stated


def again(read, case):
    (item,) = read.text(format_case(case, opref.get(case.op)))
    assert isinstance(item, Case), item.findings[0].message
    assert not item.origin.warnings
    return dataclasses.replace(item, origin=case.origin)


@pytest.mark.parametrize(
    "op", ["hardtanh_grad", "multi_mp_adamw_update", "rand_zipfian", "reduce_sum", "concat_d"]
)
def test_a_case_of_each_bundled_row_reads_back(read, op):
    cases = read.paths(Path(__file__).parents[2] / "csv_cases" / f"{op}.csv", read.samples)
    assert [item for item in cases if not isinstance(item, Case)] == []
    for case in {(case.file, case.line): case for case in cases}.values():
        assert again(read, case) == case


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int64", "uint8"])
@pytest.mark.parametrize("kind", ["any bits", "specials"])
def test_values_are_exact(read, dtype, kind):
    if kind == "specials" and "float" in dtype:
        array = np.array([np.nan, -np.nan, -0.0, 0, np.inf, 0.1]).astype(DTYPES[dtype].numpy)
    else:
        ones = b"\xff" * 8  # a NaN with a payload
        array = np.frombuffer(ones + np.random.default_rng(0).bytes(40), DTYPES[dtype].numpy)[:6]
    x = Tensor((2, 3), dtype, View((-1, 5), 4, 20), Values(array.reshape(2, 3)), fixed=True)
    case = Case("a|b, 'c'", stated("isnan", [x], [Tensor((2, 3), dtype, View((1, -2), 9, 11))]))
    back = again(read, case)
    assert back.inputs[0].source.draw((2, 3), dtype).tobytes() == array.tobytes()
    assert dataclasses.replace(back.inputs[0], source=x.source) == x
    assert back.with_call(inputs=case.inputs) == case


def test_lists_aliases_and_tolerances(read):
    case = read.case(
        op_name="multi_adamw_update",
        input_shapes="(((2,),()),)",
        layout="mixed",
        attributes="{'lrs':[1,1e-9],'wds':[-0,0],'etas':[1,1],'grads':[None,7]}",
        output_inplace_indexes="None,",
        absolute_precision="1e-3",
    )
    assert (case.aliases, case.conditions.tolerances[0]) == ({}, Tolerance(atol=1e-3))
    assert repr(again(read, case)) == repr(case)


def test_what_a_row_cannot_hold_is_refused(read):
    case = read.case(op_name="isnan", input_shapes="(10**5,)")
    noise = Range().draw((10**5,), "float32", np.random.default_rng(0))
    for source, cause in ((Values(noise), "do not fit in a cell"), (object(), "only ranges")):
        x = dataclasses.replace(case.inputs[0], source=source)
        with pytest.raises(ValueError, match=cause):
            format_case(case.with_call(inputs=case.inputs.like([x])), opref.get("isnan"))
