import csv
import dataclasses
import io
import shlex
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opref
from opconform._casefiles import limits, read_cases
from opconform._model.case import Case

HEADER = "testcase_name,op_name,input_shapes,input_dtypes,remark\n"
GOOD = 'hardtanh,"(4,2)",fp32,\n'


def placeless(items):
    return [
        item.with_origin(file=None, line=None)
        if isinstance(item, Case)
        else dataclasses.replace(item, file=None, line=None)
        for item in items
    ]


def summary(items):
    return [(item.id, item.line, getattr(item, "status", "case")) for item in items]


def sample_rows(read):
    with (read.samples / "ttk_kernel.csv").open(newline="") as file:
        return list(csv.reader(file))


def joined(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    del book["Sheet"]
    book.save(data := io.BytesIO())
    return data.getvalue()


def archive(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(f"{name}.csv", content)
    return data.getvalue()


TITLE = [["算子用例, 第一版"], []]
SAVED_AS = {
    "bom": lambda rows: joined(rows).encode("utf-8-sig"),
    "utf-16 tabs": lambda rows: joined(rows, delimiter="\t").encode("utf-16"),
    "utf-16 without bom": lambda rows: joined(rows).encode("utf-16-be"),
    "gb18030 title": lambda rows: joined(TITLE + rows).encode("gb18030"),
    "windows-1252": lambda rows: joined([["é"], *rows]).encode("cp1252"),
    "semicolons": lambda rows: "sep=;\n" + joined(rows, delimiter=";").replace("1e-08", "1,00E-08"),
    "carriage returns": lambda rows: joined(rows, lineterminator="\r"),
    "all quoted": lambda rows: joined(rows, quoting=csv.QUOTE_ALL).rstrip(),
    "padded": lambda rows: joined(rows, quoting=csv.QUOTE_ALL).replace('","', '" ,\t"'),
    "header case": lambda rows: joined([[x.title().replace("_", " ") for x in rows[0]], *rows[1:]]),
    "dtype case": lambda rows: joined(rows).replace("float", "FLOAT"),
    "blank rows": lambda rows: joined(line for row in rows for line in (row, [], [""] * 5)),
    "joined files": lambda rows: joined([*rows[:3], rows[0], *rows[3:]]),
    "columns reversed": lambda rows: joined(["", *row[::-1]] for row in rows),
    "markdown": lambda rows: f"```csv\n{joined(rows)}```\n",
    "nul padding": lambda rows: joined(rows).replace(",hardtanh", "\0\0,hardtanh"),
    "xlsx": lambda rows: workbook(cases=TITLE + rows),
    "zip": lambda rows: archive(a=joined(rows[:3]), b=joined([rows[0], *rows[3:]])),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it(read, form):
    clean = read.paths(read.samples / "ttk_kernel.csv")
    assert placeless(read.text(SAVED_AS[form](sample_rows(read)))) == placeless(clean)
    assert not read.notes


def test_gb18030_names_survive(read):
    assert read.text(f"{HEADER}用例,{GOOD}".encode("gb18030"))[0].id == "用例"


def test_an_id_has_no_control_characters(read):
    assert read.text(f'{HEADER}"a\x1b[0m\nb",{GOOD}')[0].id == "a_[0m_b"


def test_sheets(read):
    header = [*HEADER.split(",")[:4], "is_enabled"]
    rows = [["title"], header, [7, "hardtanh", 5, "fp32", True], [], ["b", "hardtanh", 5, "f31"]]
    case, bad = read.text(workbook(notes=[["hello"]], cases=rows))
    assert (case.id, case.line, case.inputs[0].shape, bad.line) == ("7", 3, (5,), 5)
    assert bad.findings[0].message.endswith("(in sheet 'cases')")
    assert ["sheet 'notes'" in note for note in read.notes] == [True]


@pytest.mark.parametrize(
    "bad",
    [
        'hardtanh,"(4,2),fp32,\n',
        'hardtanh,"(4,2),fp32,"a, b"\n',
        'hardtanh,"(4,2)",fp32,"open\n',
        "hardtanh,(4,2,fp32,\n",
        f'hardtanh,"{"1," * 60_000}",fp32,\n',
        f'hardtanh,"{"1," * 70_000}",fp32,\n',
        f"hardtanh,{'1,' * 600_000}\n",
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_row_fails_alone(read, bad):
    items = read.text(f'{HEADER}a,{GOOD}b,{bad}c,hardtanh,3,fp32,\nd,hardtanh,3,fp32,""\ne,{GOOD}')
    assert summary(items) == [
        ("a", 2, "case"), ("b", 3, "invalid"), ("c", 4, "case"), ("d", 5, "case"), ("e", 6, "case"),
    ]  # fmt: skip


def test_an_unclosed_quote_names_its_column_even_at_the_end(read):
    (item,) = read.text(f'{HEADER}b,hardtanh,"(4,2),fp32')
    assert item.findings[0].message.endswith(
        ":2: column input_shapes: a double quote is never closed"
    )


def test_lines_are_physical(read):
    items = read.text(f'title\n\n{HEADER}a,hardtanh,"(4,\n2)",fp32,"x,\n\ny"\n\nb,{GOOD}')
    assert summary(items) == [("a", 4, "case"), ("b", 9, "case")]


@pytest.mark.parametrize(("breaks", "status"), [(limits.ROW_LINES, "case"), (10**4, "invalid")])
def test_a_cell_spans_a_limited_number_of_lines(read, breaks, status):
    items = read.text(f'{HEADER}a,hardtanh,3,fp32,"{chr(10) * breaks}x"\nb,{GOOD}')
    assert (summary(items)[0], summary(items)[-1]) == (("a", 2, status), ("b", breaks + 3, "case"))


def test_surplus_cells_are_harmless_only_after_text(read):
    assert not read.text(f"{HEADER}a,hardtanh,3,fp32,odd width, slow path")[0].origin.warnings
    header = HEADER.replace("remark", "input_data_ranges")
    assert "beyond the header" in read.text(f"{header}a,hardtanh,3,fp32,-6,6")[0].origin.warnings[0]


def test_unknown_columns_get_one_note(read):
    assert len(read.rows(*[{"owner": "1", "sprint": "0", "remark": "x", "ub_tail": "0"}] * 3)) == 3
    assert read.notes == [f"{read.folder}/cases.csv:1: unknown columns ignored: 'owner', 'sprint'"]


def test_a_header_alone_and_a_file_without_names(read):
    assert read.text(HEADER) == []
    names = [case.id for case in read.text("op_name,input_shapes,input_dtypes\n" + GOOD * 2)]
    assert names == ["auto_testcase_name_1", "auto_testcase_name_2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a case file"),
        (b"caseName,rows\n1,2\n", "not a case file"),
        (bytes(range(256)) * 9, "not a case file"),
        (b"x\n" * 51 + HEADER.encode(), "not a case file"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        (b"op_name,layout,Layout\n", "column layout: the header has this column twice"),
    ],
    ids=range(7),
)
def test_an_unreadable_file_is_one_result(read, content, cause):
    (item,) = read.text(content)
    assert (item.status, item.file) == ("invalid", str(read.folder / "cases.csv"))
    assert cause in item.findings[0].message


def test_a_missing_file(read):
    assert "No such file" in read.paths(read.folder / "no.csv")[0].findings[0].message


def test_folders(read):
    saved = read.write(HEADER.replace("remark", "precision_status") + f"s,{GOOD}", "a_result.csv")
    for name in ("z.csv", "sub/y.CSV", "b.csv", ".hidden/x.csv", "~$lock.xlsx", "notes.md"):
        read.write(f"{HEADER}{name},{GOOD}", name)
    read.write("caseName,rows\n", "unit.csv")
    cases = read.paths(read.folder, read.folder / "z.csv")
    assert [case.id for case in cases] == ["b.csv", "sub/y.CSV", "z.csv"]
    assert ["saved results" in read.notes[0], "unit.csv" in read.notes[1]] == [True] * len(
        read.notes
    )
    assert [case.id for case in read.paths(saved)] == ["s"]


def test_reading_is_lazy(read):
    paths = [read.write(f"{HEADER}a,{GOOD}"), read.write("op_name,odd\n", "later.csv")]
    assert next(read_cases(paths, opref.operators(), note=read.notes.append)).id == "a"
    assert not read.notes


def test_matrix_ids_are_readable_and_outlast_additions(read):
    cells = {"input_shapes": "() | ((2,3),(2,3))", "attributes": "{} | {'min_val': -0.5}"}
    ids = [case.id for case in read.rows(cells)]
    assert ids == [
        "t/scalar/float32/default", "t/scalar/float32/min_val=-0.5",
        "t/2x3/float32/default", "t/2x3/float32/min_val=-0.5",
    ]  # fmt: skip
    more = {
        "input_dtypes": "bf16|fp32",
        "attributes": f"{{'grad': {[1.5] * 6}}}|" + cells["attributes"],
    }
    grown = [item.id for item in read.rows({"testcase_name": "new"}, cells | more)]
    assert set(ids) < set(grown)
    assert all(shlex.quote(each) == each for each in grown)


def test_recurring_names_get_ids_that_their_file_alone_answers_to(read):
    rows = [f"t,hardtanh,{size},fp32\n" for size in (1, 2, 2, 2, 3)]
    paths = [read.write(HEADER + "".join(rows), name) for name in ("a.csv", "b.csv")]
    cases = read.paths(*paths)
    assert len({case.id for case in cases}) == 10
    assert cases[0].id == "t"
    for case in cases:
        assert placeless(read.paths(case.file, only=[case.id])) == placeless([case])
    assert len(read.paths(*paths, only=[case.id for case in cases])) == 10


def alternatives(count):
    return "|".join(map(str, range(count)))


def test_a_runaway_row_is_refused_alone(read):
    wide = {"input_shapes": alternatives(101), "input_data_ranges": alternatives(100)}
    refused, case = read.rows(wide, {"testcase_name": "next"})
    assert "more than 10,000 cases" in refused.findings[0].message
    assert isinstance(case, Case)


def test_a_runaway_file_is_refused_before_any_matrix_is_expanded(read):
    wide = {"input_shapes": alternatives(100), "input_data_ranges": alternatives(100)}
    (refused,) = read.rows(*[wide] * 101)
    assert "more than 1,000,000 cases" in refused.findings[0].message


def test_a_file_too_large_is_refused_unread(read):
    with (path := read.write(HEADER)).open("r+b") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert "larger than 256 MiB" in read.paths(path)[0].findings[0].message


def test_archives_are_refused_by_their_unpacked_size_and_members(read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1 << 20)
    for bomb in (archive(a="," * (2 << 20)), workbook(a=[[f"{i:30000}"] for i in range(40)])):
        assert "unpacks to more than 1 MiB" in read.text(bomb)[0].findings[0].message
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 1)
    assert "more than 1 members" in read.text(archive(a="", b=""))[0].findings[0].message


def check_items(items):
    assert len({item.id for item in items}) == len(items)
    for item in items:
        if isinstance(item, Case):
            assert all(tensor is None or tensor.source for tensor in item.inputs)
        else:
            assert item.status != "error", item
            assert item.findings[0].message.startswith(item.file)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    st.sampled_from(["ttk_kernel.csv", "ttk_aclnn.csv"]),
    st.lists(st.tuples(st.integers(0, 1600), st.integers(0, 9), st.binary(max_size=2)), max_size=5),
    st.sampled_from([b"", b'"', b",", b"\n", b"|", b"(", b"None", b"-"]),
    st.booleans(),
)
def test_damaged_files_never_raise(shared_read, name, edits, mark, zipped):
    data = (shared_read.samples / name).read_bytes()
    data = bytearray(archive(a=data) if zipped else data)
    for start, length, noise in edits:
        data[start % len(data) : start % len(data) + length] = noise or mark
    check_items(shared_read.text(bytes(data)))


CELLS = [
    "", "None", "()", "0", "-1", "2.5", "(2,3)", "((2,3),(3,))", "((2,3),None,(2,3))", "((),)",
    "(((2,),(3,)),)", "(((2,),None),(2,))", "((2,3),)*3", "(0,1,2)", "fp32", "i32", "(fp16,int64)",
    "((fp32,fp32),fp32)", "step", "'x.bin'", "{}", "nan", "ELEWISE(2,(0,None))", "REDUCE(9)", "x",
    "{'axes':[0],'axis':-1,'dim':0,'dims':[0],'keepDims':1}", "{'x':[[1]],'self':'a','dtype':{}}",
    "{'axes':1e99,'perm':[],'alpha':[1],'dim':(),'dims':3,'min':None}", "(2**62,2**62)",
]  # fmt: skip
COLUMNS = [
    "input_shapes", "input_dtypes", "output_shapes", "output_dtypes", "attributes", "layout",
    "input_data_ranges", "output_inplace_indexes", "input_formats", "input_ori_shapes",
    "input_strides", "output_offsets", "manual_input_binaries", "manual_golden_binaries",
    "precision_tolerances", "absolute_precision", "tensor_view_shapes", "tensor_dtypes",
    "tensor_view_strides", "tensor_storage_shapes", "output_tensor_indexes", "scalar_dtypes",
    "scalar_data_ranges",
]  # fmt: skip
NAMES = {
    "op_name": "hardtanh_grad|reduce_sum|concat_d|multi_adamw_update|transpose|mat_mul_v3|unknown",
    "api_name": "aclnnHardtanh|aclnnAdd|aclnnCat|aclnnReduceSum|aclnnSoftmax|aclnnNew|torch.neg",
}


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(COLUMNS), st.sampled_from(CELLS), max_size=4))
def test_any_cell_in_any_column_never_raises(shared_read, cells):
    sound = {"input_shapes": "(2,3)", "tensor_view_shapes": "((2,3),)*2", "tensor_dtypes": "fp32"}
    items = shared_read.rows(*({column: names} | sound | cells for column, names in NAMES.items()))
    assert len(items) == 14
    check_items(items)
