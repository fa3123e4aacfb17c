"""A cell never silently means something that its author cannot have meant."""

import pytest

SHAPES, RANGES, PAIRS = "input_shapes", "input_data_ranges", "precision_tolerances"


@pytest.mark.parametrize(
    ("column", "texts", "cause"),
    [
        (SHAPES, ["4*2", "4 * 2", "(4*2)", "4*2,4*2", "((4*2),(4*2))", "4\uff0a2"], "write (4,2)"),
        (SHAPES, ["((4,2),4*2)", "(4*2,(4,2))", "((4*2),)"], "write (4,2)"),
        ("output_shapes", ["4*2"], "write (4,2)"),
        (SHAPES, ["2^10", "(2^10,)"], "write 2**10"),
        ("attributes", ["{'max_val': 2^3}"], "write 2**10"),
        (SHAPES, ["1,024", "10,000", "(8,1,000)", "1.000", "1.024"], "thousands separator"),
        (SHAPES, ["-4"], "a spreadsheet makes that of (4)"),
        (PAIRS, ["0,001", "(0,001, 0,001)", "0,1", "0,25", "(0,1, 0,1)"], "decimal comma"),
        (RANGES, ["(0,001,1)", "(-1,000,1,000)"], "decimal comma"),
        ("attributes", ["{'max_val': 0,001}"], "decimal comma"),
        (RANGES, ["1-5", "(1-5)", "((1 - 5),)", "1~5", "1\u20135"], "write (1,5)"),
        (RANGES, ["-1-1"], "write (-1,1)"),
        (SHAPES, ["2024-10-12", "2024-01-02 00:00:00", "2-Apr", "4\u67082\u65e5"], "is a date"),
        (RANGES, ["1/2/2024", "2024/1/2", "01.02.2024", "Jan-05", "1:02"], "is a date"),
        *(
            (c, ["#REF!", "#N/A", "#DIV/0!"], "error value")
            for c in (SHAPES, "op_name", "is_enabled")
        ),
        (SHAPES, ["4,#REF!", "Err:502", "#BEZUG!", "#NAME?"], "error value"),
        ("attributes", ["=A1", "#VALUE!"], "spreadsheet's"),
        (SHAPES, ["(4\uff5c8,2)"], "cannot stand in brackets"),
    ],
)
def test_the_cause_is_named(read, column, texts, cause):
    for text in texts:
        failure = read.failure(**{column: text})
        assert failure.startswith(f"invalid: column {column}: "), text
        assert cause in failure, text


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("(4*2,)", (8,)),
        ("(4*2,3)", (8, 3)),
        ("(3,4*2)", (3, 8)),
        ("((4*2,3),(4*2,3))", (8, 3)),
        ("((4*2)+1,)", (9,)),
        ("2**3", (8,)),
        ("2*2**3", (16,)),
        ("1024-1", (1023,)),
        ("(3,)*2", (3, 3)),
        ("4,0", (4, 0)),
        ("4.0", (4,)),
        ("(4,2) # small", (4, 2)),
    ],
)
def test_plain_arithmetic_is_read(read, text, shape):
    assert read.case(input_shapes=text).inputs[0].shape == shape


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("(1e-5,3e-06)", (1e-5, 3e-6)),
        ("(1e-5)", (1e-5, 1e-5)),
        ("(1-0.5,2)", (0.5, 2)),
        ("(-1,0.5)", (-1, 0.5)),
        ("0,1", (0, 1)),
        ("1/4", (0.25, 0.25)),
    ],
)
def test_plain_ranges_are_read(read, text, ends):
    source = read.case(input_data_ranges=text).inputs[0].source
    assert (source.low, source.high) == ends


def test_quoted_text_is_left_alone(read):
    assert read.case(attributes="{'#note': '#REF! 2^3 1,024'}").attrs == {}


@pytest.mark.parametrize("bar", "\uff5c\u2502\xa6")
def test_other_bars_separate_alternatives(read, bar):
    def ids(mark):
        cells = {SHAPES: f"\uff084,2\uff09{mark}(3,)", "input_dtypes": f"fp16 {mark} fp32"}
        return [case.id for case in read.rows(cells) if case.inputs]

    assert ids(bar) == ids("|") == [f"t/{s}/float{n}" for s in ("4x2", "3") for n in (16, 32)]


def test_an_absolute_precision_may_have_a_decimal_comma(read):
    cases = read.rows({"absolute_precision": "0,001 | 0,5"})
    assert [case.conditions.tolerances[0].atol for case in cases] == [0.001, 0.5]


def test_a_row_is_not_skipped_for_a_chip_list_that_was_misread(read):
    (case,) = read.rows({"soc_series": "A\uff0cB"}, soc="B")
    assert case.inputs
    (item,) = read.rows({"soc_series": "#REF!"}, soc="B")
    assert item.status == "invalid"
