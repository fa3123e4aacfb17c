"""A workbook is read as its author sees it, or refused with the cause."""

import datetime
import io
import re
import zipfile

import openpyxl
import pytest
from openpyxl.worksheet.formula import ArrayFormula

HEADER = ["testcase_name", "op_name", "input_shapes", "input_dtypes", "attributes"]
HEADER += ["input_data_ranges", "is_enabled", "remark"]
WIDE = "{'max_val': 3}"


def workbook(*rows, merged=(), formats=(), edit=None, header=(HEADER,)):
    """`edit` changes the XML, into what other programs write."""
    book = openpyxl.Workbook()
    for row in (*header, *rows):
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    for cell, code in dict(formats).items():
        book.active[cell].number_format = code
    book.save(data := io.BytesIO())
    if edit is None:
        return data.getvalue()
    with zipfile.ZipFile(data) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name).decode()))
    return edited.getvalue()


def row(name="t", shape="(4,)", attributes=None, data=None, enabled=None, remark=None):
    return [name, "hardtanh", shape, "float32", attributes, data, enabled, remark]


def message(item):
    assert item.status == "invalid"
    return item.findings[0].message


def test_a_merged_cell_fills_its_rows_and_no_others(read):
    rows = row("a", attributes=WIDE), ["b", None, "(5,)"], ["c", None, "(6,)"], row("d")
    cases = read.text(workbook(*rows, merged=["B2:B4", "D2:D4", "E2:E4"]))
    assert [(case.id, case.inputs[0].shape, case.attrs) for case in cases] == [
        ("a", (4,), {"max_val": 3}),
        ("b", (5,), {"max_val": 3}),
        ("c", (6,), {"max_val": 3}),
        ("d", (4,), {}),
    ]


def test_a_merged_cell_fills_its_columns(read):
    header = ["op_name", "input_shapes", "input_dtypes", "output_dtypes"]
    book = workbook(["is_nan", "(4,)", "float16"], merged=["C2:D2"], header=[header])
    assert "not (float16)" in message(*read.text(book))


def test_a_row_that_is_two_rows_high_is_one_case(read):
    areas = [f"{column}2:{column}3" for column in "ABCD"]
    assert [case.id for case in read.text(workbook(row(), merged=areas))] == ["t"]


def test_titles_and_headings_may_be_merged(read):
    header = [["Cases"], ["attributes", "Call"], [None, "op_name", "input_shapes", "input_dtypes"]]
    areas = ["A1:D1", "A2:A3", "B2:D2", "D3:E3"]
    (case,) = read.text(workbook([WIDE, "hardtanh", "(4,)", "fp16"], merged=areas, header=header))
    assert case.attrs == {"max_val": 3}


def test_an_area_as_large_as_the_sheet_costs_nothing(read):
    area = '<mergeCells><mergeCell ref="H2:XFD1048576"/></mergeCells>'
    book = workbook(
        row(remark="x"), edit=lambda x: x.replace("</sheetData>", f"</sheetData>{area}")
    )
    assert [case.id for case in read.text(book)] == ["t"]


@pytest.mark.parametrize("column", range(7))
def test_a_formula_without_a_value_is_named(read, column):
    cells = row()
    cells[column] = '=Z1&"|"'
    bad, good = read.text(workbook(cells, row("u")))
    assert f":2: column {HEADER[column]}: the workbook stores no value for this" in message(bad)
    assert good.inputs


def test_so_is_one_that_fills_several_rows_or_names_a_column(read):
    book = workbook(row(attributes=ArrayFormula("E2:E3", "=Z1:Z2")), row("u"))
    assert ["stores no value" in message(item) for item in read.text(book)] == [True, True]
    book = workbook(row(attributes=WIDE), header=[[*HEADER[:4], "=Z1"]])
    assert "column =Z1: the workbook stores no value" in message(*read.text(book))


def test_a_formula_that_nothing_reads_does_no_harm(read):
    case, off = read.text(workbook(row(remark="=Z1"), row("u", attributes="=Z1", enabled=False)))
    assert (case.id, off.status) == ("t", "skipped")


def storing(value, kind, *, calculated):
    def edit(xml):
        xml = re.sub(r"><f>Z1</f><v ?/?>(</v>)?", f' t="{kind}"><f>Z1</f><v>{value}</v>', xml)
        return xml.replace('fullCalcOnLoad="1"', "") if calculated else xml

    return edit


@pytest.mark.parametrize(("value", "attrs"), [(WIDE, {"max_val": 3}), ("", {})])
def test_a_stored_value_is_read(read, value, attrs):
    book = workbook(row(attributes="=Z1"), edit=storing(value, "str", calculated=True))
    assert read.text(book)[0].attrs == attrs


@pytest.mark.parametrize(("calculated", "status"), [(True, "skipped"), (False, "invalid")])
def test_a_stored_zero_counts_only_if_it_was_calculated(read, calculated, status):
    book = workbook(row(enabled="=Z1"), edit=storing(0, "n", calculated=calculated))
    assert read.text(book)[0].status == status


def test_a_stored_error_is_named(read):
    book = workbook(row(attributes="=Z1"), edit=storing("#REF!", "e", calculated=True))
    assert "column attributes: #REF! is a spreadsheet's error value" in message(*read.text(book))


@pytest.mark.parametrize("value", [datetime.datetime(2024, 10, 12), datetime.time(1, 2)])
def test_a_date_is_named_unless_it_is_a_name(read, value):
    shape, data, name = read.text(workbook(row(shape=value), row("u", data=value), row(value)))
    assert all("is a date or time" in message(item) for item in (shape, data))
    assert (name.id, name.inputs[0].shape) == (str(value), (4,))


def test_a_pair_that_became_one_number_is_named(read):
    rows = row(shape=128128), row("u", data=-100100), row("v", shape=4096), row("w", shape=128128)
    book = workbook(*rows, formats=dict.fromkeys(["C2", "F3", "C4"], "#,##0"))
    shape, data, *cases = read.text(book)
    assert "shows 128,128 but holds the one number 128128" in message(shape)
    assert "shows -100,100" in message(data)
    assert [case.inputs[0].shape for case in cases] == [(4096,), (128128,)]
