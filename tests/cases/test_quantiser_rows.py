"""Rows that are written for CANN's quantisers."""

import pytest

from opconform._suite.selection import Selection

HEAD = "testcase_name,op_name,input_shapes,input_dtypes,attributes\n"


@pytest.fixture
def read(tmp_path):
    def read(op, shapes, dtypes, attributes="", **fields):
        file = tmp_path / "rows.csv"
        file.write_text(f'{HEAD}row,{op},"{shapes}","{dtypes}","{attributes}"\n')
        return list(Selection(paths=[file], probes="none", **fields).items(lambda _: None))

    return read


def test_a_row_goes_to_the_contract_whose_inputs_it_has(read):
    three = "(2,8),(2,8),(8,)"
    (dynamic,) = read("add_rms_norm_quant", f"({three})", "float16")
    canns = f"({three},(8,),None,None,None,None)", "('float16','float16','float16','float32')"
    (static,) = read("add_rms_norm_quant", *canns, ops=["add_rms_norm_static_quant"])
    assert (dynamic.op, static.op) == ("add_rms_norm_quant", "add_rms_norm_static_quant")


def test_an_input_that_the_contract_lacks_must_be_absent(read):
    dtypes = "('float16','float16','int32')"
    (absent,) = read("dynamic_quant", "((2,8),(8,),None)", dtypes, "{'dst_type':29}")
    (present,) = read("dynamic_quant", "((2,8),(8,),(1,))", dtypes)
    assert absent.outputs[0].dtype == "int4"
    assert present.status == "invalid"


def test_a_dtype_may_have_pytorchs_name(read):
    (case,) = read("quantize", "((2,8),(8,))", "float32", "{'dtype':'torch.quint8'}")
    assert case.outputs[0].dtype == "uint8"
