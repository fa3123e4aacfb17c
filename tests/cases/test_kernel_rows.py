import dataclasses
import itertools
from math import nan
from types import SimpleNamespace

import numpy as np
import pytest

import opref
from opconform._model.case import Case, Tolerance
from opconform._model.layouts import lay_out
from opconform._model.sources import Range, Values
from opconform._model.tensor import View

ADAMW = {"op_name": "adamw_update", "input_shapes": "(3,)", "attributes": "{'lr':1,'eta':1}"}
MULTI = {
    "op_name": "multi_adamw_update",
    "input_shapes": "(((3,),(5,)),)",
    "attributes": "{'lrs':[1,1],'wds':[0,0],'etas':[1,1]}",
}
SUM = {"op_name": "reduce_sum", "input_shapes": "(4,5)", "attributes": "{'axes':[1]}"}


def each(case, field):
    return [tensor and getattr(tensor, field) for tensor in case.inputs]


def test_the_samples(read):
    cases = {case.id: case for case in read.paths(read.samples)}
    assert len(cases) == 44
    assert all(isinstance(case, Case) and not case.origin.warnings for case in cases.values())
    assert not read.notes
    step = cases["gate/33x65/float16/step"]
    assert (step.attrs, step.line) == ({"min_val": 1.2, "max_val": 2.4}, 2)
    assert {(t.shape, t.dtype, t.view.strides) for t in step.tensors} == {
        ((33, 65), "float16", (130, 2))
    }
    assert each(step, "source") == [Range(-3, 3, (nan, 1.2, 2.4))] * 2
    assert each(cases["gate_scalar"], "source") == [Range(2, 2), Range(-0.0, 7)]
    assert cases["gate_label_format"].conditions.tolerances == (Tolerance(0.0003, 0.0003, 1e-8),)


@pytest.mark.parametrize(
    "cells",
    [
        {"input_shapes": "[[4, 2], [4, 2]]", "input_dtypes": "('fp32')"},
        {"input_shapes": "(4,2)", "input_dtypes": "FLOAT"},
        {"output_shapes": "((4,2))", "output_dtypes": "f32"},
        {"output_shapes": "ELEWISE"},
        {"output_shapes": "ELEWISE(1, ((0,),))"},
        {"input_ori_shapes": "((-1,-1),)", "output_ori_shapes": "((1,),(2,),(3,))"},
        {"input_formats": "NCHW", "output_formats": "('ND','ND')"},
        {"input_formats": "NC1HWC0", "input_ori_shapes": "((4,2),)"},
        {"attributes": "{'#fast': 1, '!x': 2, '@y': 3}", "manual_input_binaries": "{}"},
        {"is_enabled": "TRUE", "priority": "3", "soc_series": "('ChipQ',)", "network_name": "n"},
        {"input_data_ranges": "((), None)", "output_inplace_indexes": "()", "shape_check": ""},
    ],
    ids=str,
)
def test_spellings_of_one_row(read, cells):
    assert read.case(**cells).with_origin(warnings=()) == read.case()
    assert not read.notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"op_name": "hardtanh_grd"}, "unknown-op: column op_name: *did you mean hardtanh_grad?"),
        ({"op_name": ""}, "invalid: column op_name: the row names no operator"),
        ({"op_name": "zz", "input_shapes": "((6,7),(,))"}, "invalid: column input_shapes: cannot"),
        ({"op_name": "zz", "input_dtypes": "int4"}, "unknown-op"),
        ({"testcase_name": ""}, "invalid: column testcase_name"),
        ({"input_dtypes": "flaot16"}, "invalid: column input_dtypes: *did you mean float16?"),
        ({"input_dtypes": ""}, "invalid: column input_dtypes: *must be given"),
        ({"input_dtypes": "int8"}, "invalid: column input_dtypes: *does not take"),
        ({"input_dtypes": "f16,f16,f16"}, "invalid: column input_dtypes: 3 entries"),
        ({"input_dtypes": "c64"}, "unsupported: column input_dtypes: *complex64"),
        ({"input_dtypes": "fp4_e2m1fn"}, "unsupported: column input_dtypes: *float4_e2m1"),
        ({"output_dtypes": "hifloat4"}, "unsupported: column output_dtypes: *hifloat4"),
        ({"output_dtypes": "fp16"}, "invalid: column output_dtypes: *gives (float32)"),
        ({"input_formats": "ND,NZ"}, "unsupported: column input_formats: *NZ"),
        ({"input_formats": "NC1HWC0", "input_ori_shapes": "(8,)"}, "unsupported: *NC1HWC0"),
        ({"input_formats": "NCHX"}, "invalid: column input_formats: *did you mean NCHW?"),
        ({"input_shapes": "((4,),(5,))"}, "invalid: column input_shapes: the shapes must be equal"),
        ({"input_shapes": "((4,),(4,),(4,))"}, "invalid: column input_shapes: 3 shapes"),
        ({"input_shapes": "((4,),None)"}, "invalid: column input_shapes: input grad is missing"),
        ({"input_shapes": "(4,-1)"}, "invalid: column input_shapes: *negative"),
        ({"input_shapes": "(2**63,)"}, "invalid: column input_shapes: *64 bits"),
        ({"input_shapes": "((1,),)*5000"}, "invalid: column input_shapes: *4,096 tensors"),
        ({"input_shapes": "(1,)*9"}, "unsupported: column input_shapes: *rank 9"),
        ({"layout": "transpose"}, "invalid: column layout: *did you mean transposed?"),
        ({"layout": "(step,)*4"}, "invalid: column layout: 4 layouts for 3"),
        ({"layout": "step|"}, "invalid: column layout: an alternative is empty"),
        ({"attributes": "{'minval':0}"}, "invalid: column attributes: *did you mean min_val?"),
        ({"attributes": "{'min':0}"}, "invalid: column attributes: *did you mean min_val?"),
        ({"attributes": "{'min_val':'a'}"}, "invalid: column attributes: *must be a number"),
        ({"attributes": "{'grad':[1,2,3]}"}, "invalid: column attributes: 3 values cannot fill"),
        ({"attributes": "{'grad':[[1],2]}"}, "invalid: column attributes: input grad needs"),
        ({"attributes2": "3"}, "invalid: column attributes2: expected a dict"),
        ({"input_data_ranges": "((diagonal,),)"}, "invalid: column input_data_ranges: *diagonal"),
        ({"input_data_range": "(0,1)"}, "invalid: column input_data_range: *input_data_ranges?"),
        ({"precision_tolerances": "(-1,0)"}, "invalid: column precision_tolerances"),
        ({"is_enabled": "0", "input_shapes": "("}, "skipped: column is_enabled"),
        ({"is_enabled": "False"}, "skipped: column is_enabled"),
        ({"is_enabled": "maybe"}, "invalid: column is_enabled"),
        ({"output_inplace_indexes": "2"}, "invalid: column output_inplace_indexes: *no input 2"),
        ({"output_strides": "(0,1)"}, "invalid: column output_strides: *overlapping"),
        ({"input_strides": "(1,)"}, "invalid: column input_strides: *do not fit"),
        ({"input_storage_sizes": "7"}, "invalid: column input_storage_sizes: *storage of 7"),
        (
            {"manual_input_binaries": "'a.bin',None"},
            "invalid: column manual_input_binaries: *no such",
        ),
        (
            ADAMW | {"attributes": "{'lr':1}"},
            "invalid: column attributes: *needs the attribute eta",
        ),
        (ADAMW | {"output_inplace_indexes": "4"}, "invalid: column output_inplace_indexes"),
        (ADAMW | {"input_shapes": "((3,),)*5", "input_dtypes": "f32,f32"}, "invalid: *2 entries"),
        (MULTI | {"input_shapes": "((3,),(5,))"}, "invalid: column input_shapes: 2 tensors"),
        (SUM | {"attributes": ""}, "invalid: column attributes: the value of input axes"),
        (SUM | {"input_shapes": "((4,5),(10**12,))"}, "invalid: column input_shapes: *4,096"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_rows_that_yield_no_case(read, cells, expected):
    start, _, rest = expected.partition("*")
    failure = read.failure(**cells)
    assert failure.startswith(start)
    assert rest in failure


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ({"output_shapes": "((2,4),)"}, "output 0 is (4, 2) by the shape rule, not (2, 4)"),
        ({"attributes": "{'tiling': 3}"}, "has no attribute 'tiling'"),
        ({"input_data_ranges": "((-2,2),)*3"}, "3 entries for 2 slots"),
    ],
)
def test_oddities_draw_a_warning_and_change_nothing(read, cells, warning):
    case = read.case(**cells)
    assert [warning in each for each in case.origin.warnings] == [True]
    assert case.with_origin(warnings=()) == read.case()


@pytest.mark.parametrize(
    ("series", "runs"),
    [
        ("A", True),
        ("('B','A')", True),
        ("B", False),
        ("-A", False),
        ("('-B',)", True),
        ("AA", False),
    ],
)
def test_chips(read, series, runs):
    (item,) = read.rows({"soc_series": series}, soc="A")
    assert isinstance(item, Case) if runs else item.status == "skipped"


def test_ranges_fall_back_on_the_domain_only_if_the_row_has_none(read):
    assert each(read.case(**ADAMW), "source")[2:4] == [Range(), Range(0, 2)]
    sources = each(read.case(**ADAMW, input_data_ranges="((3,8),(4,9))"), "source")
    assert sources == [Range(3, 8), Range(4, 9), Range(), Range(), Range()]


def test_one_shape_and_one_dtype_stand_for_all_inputs(read):
    case = read.case(**ADAMW | {"op_name": "mp_adamw_update", "input_dtypes": "float16"})
    assert each(case, "shape") == [(3,)] * 5 + [(1,)]
    assert each(case, "dtype") == ["float16"] * 2 + ["float32"] * 4
    assert case.aliases == {1: 2, 2: 3, 3: 4}
    masked = read.case(op_name="select", input_shapes="()", input_dtypes="fp16")
    assert each(masked, "dtype") == ["bool", "float16", "float16"]
    product = read.case(op_name="mat_mul_v3", input_shapes="(3,3)")
    assert each(product, "shape") == [(3, 3), (3, 3), None, None]


def test_const_inputs(read):
    case = read.case(**SUM, input_dtypes="float16", layout="step", output_shapes="(4,)")
    axes = case.inputs[1]
    assert (axes.shape, axes.view, axes.fixed) == ((1,), None, True)
    assert axes.source == Values(np.array([1], axes.dtype))
    assert (case.attrs, case.outputs[0].shape, case.origin.warnings) == ({}, (4,), ())
    assert not read.case(
        **SUM | {"attributes": "{'axes':[0,1]}"}, output_shapes="(1,)"
    ).origin.warnings
    scan = read.case(op_name="cumsum", input_shapes="((4,5),(1,))", attributes="{'axis':-1}")
    assert scan.inputs[1].dtype in ("int32", "int64")


def test_attributes_merge_and_take_the_contracts_names(read):
    merged = read.case(attributes="{'min_val':0,'max_val':3}", attributes1="{'min_val':0.1}")
    assert merged.attrs == {"min_val": 0.1, "max_val": 3}
    assert read.case(op_name="log_softmax_grad", attributes="{'axes':[0]}").attrs == {"axis": (0,)}
    for name in opref.get("asin").ignored:
        quiet = read.case(op_name="asin", input_shapes="(3,)", attributes=f"{{'{name}':1}}")
        assert (quiet.attrs, quiet.origin.warnings) == ({}, ())


@pytest.mark.parametrize(
    "cells",
    [
        {"attributes": "{'dst_type':1}"},
        {"attributes": "{'dst_type':fp16}"},
        {"output_dtypes": "f16"},
    ],
)
def test_a_dtype_attribute(read, cells):
    assert read.case(op_name="cast", input_shapes="(3,)", **cells).outputs[0].dtype == "float16"


def test_lists_nested_or_interleaved(read):
    nested = read.case(**MULTI, input_data_ranges="(((0,1),(0,3)),(5,6))")
    assert each(nested, "shape") == [(3,)] * 4 + [(5,)] * 4 + [(1,)]
    assert each(nested, "source")[::4] == [Range(0, 1), Range(0, 3), Range()]
    flat = MULTI | {"input_shapes": "((3,),)*4+((5,),)*4+((1,),)"}
    assert read.case(**flat) == read.case(**MULTI)
    in_place = {0: 0, 1: 2, 2: 3, 3: 4, 4: 6, 5: 7}
    assert read.case(**MULTI, output_inplace_indexes="0,1,4,5,6,7").aliases == in_place
    assert read.case(**flat, output_inplace_indexes="0,2,3,4,6,7").aliases == in_place
    assert read.case(**MULTI, output_inplace_indexes="weights,mean,var").aliases == in_place


def test_an_output_in_place_has_its_inputs_view(read):
    case = read.case(**ADAMW, layout="offset", output_inplace_indexes="(None,2,None,0)")
    assert case.aliases == {1: 2}
    assert case.outputs[1].view == case.inputs[2].view != case.outputs[2].view
    shared = read.case(layout="broadcast", output_inplace_indexes="1")
    assert (shared.inputs[0].view.strides, shared.inputs[1].view) == ((0, 1), None)


def test_views(read):
    named = read.case(layout="(step, dense, reversed)")
    assert [t.view for t in named.tensors] == [
        lay_out(x, (4, 2)) for x in ("step", "dense", "reversed")
    ]
    case = read.case(
        input_strides="((-2,1),None)", input_offsets="(None,3)", output_strides="(2,3)"
    )
    assert [t.view for t in case.tensors] == [
        View((-2, 1), 6, 8), View((2, 1), 3, 11), View((2, 3), 0, 10),
    ]  # fmt: skip


def test_a_huge_shape_is_not_allocated(read):
    case = read.case(input_shapes="(10**9,10**9)", layout="mixed", attributes="{'grad':1}")
    assert case.outputs[0].size == 10**18


def test_files_lie_beside_the_case_file(read):
    np.arange(8, dtype=np.float32).tofile(read.folder / "x.bin")
    case = read.case(manual_input_binaries="(None,'x.bin')", manual_golden_binaries="x.bin")
    assert each(case, "fixed") == [False, True]
    assert case.inputs[1].source == case.conditions.goldens[0]
    assert case.conditions.goldens[0].draw((4, 2), "float32")[3, 1] == 7


def test_legacy_columns(read):
    blank = {"input_shapes": None, "input_dtypes": None, "stc_input_dtypes": "('float32',)"}
    case = read.case(
        **blank, op_name="reduce_sum", stc_inputs="[[4, 5]]", stc_outputs="[[4, 1]]",
        stc_input_formats="NCHW", const_input_indexes="(1,)", dyn_inputs="[[-1, -1], [-1]]",
        other_compilation_params="{'keep_dims': True}", other_runtime_params="{'axes': [1]}",
    )  # fmt: skip
    assert case == read.case(**SUM | {"attributes": "{'axes':[1],'keep_dims':True}"})
    joined = read.case(
        **blank, op_name="concat_d", stc_inputs="[[4], [5]]", stc_input_as_list_distribution="(2,)",
        other_compilation_params="{'concat_dim': 0}",
    )  # fmt: skip
    assert joined.outputs[0].shape == (9,)
    assert read.failure(**blank, stc_inputs="(").startswith("invalid: column stc_inputs:")
    assert not read.notes


def test_a_fallback_builds_an_operator_from_the_row(read):
    seen = []

    def fallback(outline):
        seen.append(outline)
        op = dataclasses.replace(opref.get("hardtanh_grad"), name=outline.name)
        return SimpleNamespace(operator=lambda: op)

    cells = {"op_name": "mine", "output_shapes": "REDUCE((0,))", "attributes": "{'min_val':0}"}
    (case,) = read.rows(cells, fallback=fallback)
    assert (case.op, case.attrs) == ("mine", {"min_val": 0})
    assert [spec.shape for spec in (*seen[0].inputs, *seen[0].outputs)] == [(4, 2), (4, 2), (1, 2)]


@pytest.mark.parametrize(
    "cells", [{}, {"layout": "mixed"}, SUM, ADAMW, {"op_name": "add"}], ids=str
)
def test_a_row_reads_the_same_after_one_like_it(read, cells):
    shapes = ["(4,5)", "(6,5)", "((4,5),(4,5))", "((6,5),(6,5))", "((6,5),(5,))", "((6,5),(1,))"]
    shapes += ["((6,),(1,))", "((6,5),None)", "(1,)*9", "(0,5)", "()", "(((3,),),)"]
    rows = [
        {**cells, "testcase_name": f"t{i}", "input_shapes": shape, "output_shapes": output}
        for i, (output, shape) in enumerate(itertools.product(["", "(6,5)"], shapes))
    ]
    header, *lines = read.table(*rows).splitlines(keepends=True)
    alone = [read.text(header + "\n" * i + line)[0] for i, line in enumerate(lines)]
    assert read.rows(*rows) == alone


@pytest.mark.parametrize("elements", [35, 256], ids=["logical", "stored"])
def test_a_file_for_a_blocked_input_is_unsupported_whatever_it_holds(read, tmp_path, elements):
    (tmp_path / "x.bin").write_bytes(bytes(4 * elements))
    verdict = read.failure(
        op_name="relu",
        input_shapes="((1,1,16,16),)",
        input_formats="FRACTAL_NZ",
        input_ori_shapes="((5,7),)",
        manual_input_data_binaries="('x.bin',)",
    )
    assert verdict.startswith("unsupported")
    assert "reads no file in FRACTAL_NZ" in verdict
