"""Patterns in --case, --dtype and --quick."""

import pytest

import opref
from opconform._cli import main
from opconform._expectations.file import Expectations
from opconform._model.errors import UsageError
from opconform._model.result import Result, Status
from opconform._model.settings import Settings
from opconform._probes import GROUPS, probes
from opconform._suite import selection as module
from opconform._suite.selection import Selection
from opconform._suite.support import StandIns
from support.harness import opconform

ROWS = """testcase_name,op_name,input_shapes,input_dtypes
a*b,relu,3,float32
axb,relu,4,float16
a?[b],relu,5,float32
a\\b,relu,6,bfloat16
grid,relu,7|8,float32|fp16
"""
ODD_ROWS = 'garbled,relu,"(3,,",float32\ncomplex,relu,3,complex64\n'


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    return tmp_path / "rows.csv"


def ids(**filters):
    return [item.id for item in Selection(**filters).items(lambda _: None)]


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        (["a*b"], ["a*b"]),
        (["a**b"], ["a*b", "axb", "a\\b"]),
        (["a?*"], ["a?[b]"]),
        (["*[b]"], ["a?[b]"]),
        (["a\\*"], ["a\\b"]),
        (["g*7*32"], ["grid/7/float32"]),
        (["axb", "ax*", "grid/8/*"], ["axb", "grid/8/float32", "grid/8/float16"]),
    ],
)
def test_only_a_star_is_special_and_a_whole_id_wins(rows, names, wanted):
    assert ids(paths=[rows], ids=names) == wanted


@pytest.mark.parametrize(
    ("pattern", "generated"),
    [
        ("probe/relu/empty/*", {("relu", "empty")}),
        ("probe/*/empty/*", {("relu", "empty"), ("neg", "empty")}),
        ("*/neg/rank/float32/*", {("neg", "rank")}),
        ("probe/re*/*/int8/*", {("relu", group) for group in GROUPS.keys() - module.OPT_IN}),
        ("probe/neg/huge-offset/*", {("neg", "huge-offset")}),
    ],
)
def test_a_pattern_generates_only_the_probes_that_it_can_match(monkeypatch, pattern, generated):
    made = set()

    def recording(op, groups, in_full):
        made.update((op.name, group) for group in groups)
        return probes(op, groups, in_full)

    monkeypatch.setattr(module, "probes", recording)
    assert ids(ops=["relu", "neg"], ids=[pattern], probes=None)
    assert made == generated


def test_a_pattern_finds_every_probe_that_it_matches():
    every = [case.id for case in probes(opref.operators()["relu"])]
    # Only ids of five parts let a pattern rule groups out.
    assert {name.count("/") for name in every} == {4}
    found = ids(ops=["relu"], ids=["*transposed*"], probes="only")
    assert found == [name for name in every if "transposed" in name]


def test_beside_a_path_only_a_pattern_that_says_so_reaches_probes(rows):
    assert len(ids(paths=[rows], ids=["*/float16*"], probes=None)) == 2
    assert ids(paths=[rows], ids=["probe/neg/empty/*"], probes=None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["--case", "grid"],
            "no such case; give a whole id, such as grid/7/float32, or the pattern 'grid/*'",
        ),
        (["--case", "axb", "--case", "float16*"], "float16*: matches no case; give a whole id"),
        (["--case", "gr?d*"], "only * is special"),
        (["--case", "probe/rleu/*"], "no operator rleu; did you mean relu"),
        (["--case", "probe/relu/layouts/*"], "did you mean layout?"),
        (["--case", "probe/neg/*", "--op", "relu"], "--op leaves neg out"),
        (["--dtype", "flaot16"], "no such dtype; did you mean float16?"),
        (["--dtype", "fp16,fp32"], "repeat --dtype for each"),
        (["--dtype", "hifloat4"], "cannot judge hifloat4"),
        (["--dtype", "int8"], "they have bfloat16, float16, float32"),
        (["--dtype", "fp16", "--case", "axb", "--case", "a?*"], "a?*: --dtype leaves out all"),
    ],
)
def test_a_filter_that_selects_nothing_is_wrong_usage(rows, capsys, words, message):
    assert main(["run", str(rows), *words]) == 2
    assert message in capsys.readouterr().err


def test_dtypes_take_aliases_and_keep_a_broken_row(rows):
    rows.write_text(ROWS + ODD_ROWS)
    notes = []
    found = Selection([rows], dtypes=["FP16", "bf16", "int8"]).items(notes.append)
    wanted = ["axb", "a\\b", "grid/7/float16", "grid/8/float16", "garbled"]
    assert [item.id for item in found] == wanted
    assert "--dtype int8: no selected case" in notes[0]


def test_the_dtype_of_data_behind_a_mask_counts():
    cases = Selection(ops=["select"], ids=["probe/select/dtype/*"], dtypes=["float16"], probes=None)
    assert {case.inputs[1].dtype for case in cases.items(print)} == {"float16"}


def test_an_operator_that_the_backend_lacks_stays_one_result():
    lacking = StandIns(lambda: {"relu": "no function", "invert": "no function"}, None)
    common = {"ops": ["relu", "invert"], "probes": "only", "stand_in": lacking}
    assert ids(**common, ids=["probe/*/empty/*"], dtypes=["float16"]) == ["probe/relu"]
    with pytest.raises(UsageError, match="matches no case"):
        ids(**common, ids=["probe/*/empty/nothing"])


def test_gen_data_filters_case_files(rows, capsys):
    assert main(["gen-data", str(rows), "--dtype", "fp16", "--out", str(rows.parent)]) == 0
    assert "wrote 3 cases" in capsys.readouterr().out


def test_an_entry_is_not_stale_because_a_filter_drops_its_case(rows):
    entry = '[[known]]\nop = "relu"\ncases = ["{}"]\nreason = "r"\n'
    known = rows.with_name("known.toml")
    known.write_text("format = 1\n" + entry.format("grid/7/float32") + entry.format("none"))
    selection = Selection([rows.parent], dtypes=["float16"])
    items = Expectations(Settings(expect=str(known)), print).items(selection, print)
    (stale,) = (item for item in items if isinstance(item, Result))
    assert stale.status is Status.INVALID
    assert "'none'" in stale.findings[0].message


def test_filters_last_through_shards_merging_resuming_and_reruns(rows):
    folder = rows.parent
    (folder / "k.py").write_text("def relu(x): return x.clip(0) + (x.size == 7)")
    run = "run", "rows.csv", "--backend=py:k.py", "--jobs=1"
    words = *run, "--case=grid/*", "--case=axb", "--dtype=fp16", "--dtype=fp32", "--quick"
    for part in (1, 2):
        opconform(folder, *words, f"--shard={part}/2", f"--results={part}.jsonl", results=False)
    merged = opconform(folder, "merge", "1.jsonl", "2.jsonl")
    whole = opconform(folder, *words, "--results=whole.jsonl", results=False)
    assert f"\n{len(merged.results)} cases on " in f"\n{whole.out}"
    assert {"axb", "grid/7/float16", "grid/7/float32"} <= merged.results.keys()
    assert merged.header["filters"]["dtype"] == ["float16", "float32"]
    assert merged.header["filters"]["quick"] is True
    assert "never executed" not in merged.err
    (folder / "results.jsonl").rename(folder / "all.jsonl")

    other = opconform(folder, *run, "--shard=1/2", "--results=1.jsonl", "--resume", results=False)
    assert (other.code, "other cases" in other.err) == (2, True)

    (folder / "k.py").write_text("def relu(x): return x.clip(0)")
    narrowed = opconform(folder, "run", "--rerun-failed=all.jsonl", "--dtype=half", "--jobs=1")
    assert (narrowed.code, narrowed.statuses()) == (0, {"grid/7/float16": "pass"})
    assert "leave out 1 red case" in narrowed.err
    again = opconform(folder, "run", "--rerun-failed=all.jsonl", "--jobs=1")
    assert (again.code, len(again.results)) == (0, 2)
    assert opconform(folder, "merge", "all.jsonl", "results.jsonl", results=False).code == 0
