"""The parts of a page, on the bundled operators, without building a site."""

import dataclasses
import itertools
import json
import re

import pytest
from docutils import nodes

import opnative
import opref
from opconform._cli import main
from opconform._model.errors import UsageError
from opconform._site.agreement import disagreements
from opconform._site.calls import example_call
from opconform._site.evidence import read_evidence
from opconform._site.model import Options, Site, slugs
from opconform._site.operator_page import _dtypes
from opconform._site.plot import plot
from opconform._site.sources import write_sources
from opconform._site.values import value_tables
from opnative.abi import AttrType, TensorFlag


def rows(*found):
    return [[cell.astext() for cell in row] for node in found for row in node.findall(nodes.row)]


def test_the_bundled_library_agrees_with_every_contract():
    site = Site(Options())
    assert list(site.disagreements()) == []
    assert all(entry.contract for entry in site.entries.values())


def first(field, **changes):
    def change(info):
        head, *rest = getattr(info, field)
        return {field: (dataclasses.replace(head, **changes), *rest)}

    return change


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda info: {"inputs": info.inputs[::-1]}, "inputs: ['grad', 'result'] in the library"),
        (lambda info: {"attrs": info.attrs[::-1]}, "attributes: ['max_val', 'min_val']"),
        (lambda info: {"attrs": info.attrs[:1]}, "attributes: ['min_val'] in"),
        (first("outputs", name="out"), "outputs: ['out']"),
        (first("outputs", updates="grad"), "output y updates"),
        (first("outputs", flags=TensorFlag.LIST), "output y is a list"),
        (first("inputs", flags=TensorFlag.OPTIONAL), "input result is optional"),
        (first("inputs", flags=TensorFlag.LIST), "input result is a list"),
        (first("inputs", flags=TensorFlag.CONST), "input result is const"),
        (first("attrs", type=AttrType.INT), "the type of min_val: 'int'"),
        (first("attrs", default=-1.001), "the default of min_val: -1.001"),
        (first("attrs", default=None), "the default of min_val: None"),
    ],
)
def test_each_kind_of_disagreement_is_named(change, text):
    info = opnative.load().operators["hardtanh_grad"].info
    (found,) = disagreements(dataclasses.replace(info, **change(info)), opref.hardtanh_grad)
    assert text in found


def test_values_show_boundaries_variants_and_what_is_unspecified():
    found = rows(*value_tables(example_call(opref.hardtanh_grad)))
    assert ["-1", "1", "0", "on min_val; variant closed gives 1"] in found
    assert ["-0.99999994", "1", "1", "one step above"] in found
    assert ["First element NaN", "NaN, 15"] in rows(*value_tables(example_call(opref.reduce_sum)))
    assert ["NaN", "unspecified", ""] in rows(*value_tables(example_call(opref.cast)))


def test_folded_dtypes_say_exactly_what_the_signatures_do():
    head, *body = rows(_dtypes(opref.reduce_sum))
    assert head == ["x", "axes", "→ y"]
    said = {each for row in body for each in itertools.product(*map(str.split, row))}
    assert said == {s.inputs + s.outputs for s in opref.reduce_sum.signatures}
    assert len(body) < len(said)


@pytest.mark.parametrize(("name", "pieces"), [("gelu_grad", 1), ("hardtanh_grad", 3), ("sign", 3)])
def test_a_curve_breaks_at_its_jumps_only(name, pieces):
    path = re.search(r'class="curve" d="([^"]*)"', plot(example_call(opref.get(name)))[0].astext())[
        1
    ]
    assert path.count("M") == pieces


def test_file_names_are_safe_and_distinct():
    names = ["Cast", "cast", "index", "../x"]
    assert list(slugs(names)) == ["Cast", "cast_", "index_", "___x"]


def test_shards_add_up_and_a_rerun_replaces(tmp_path):
    for name, cases in {"a": {"1": "fail", "2": "pass"}, "b": {"1": "pass", "3": "error"}}.items():
        lines = [{"format": 1, "backend": "cpu"}]
        lines += [{"id": i, "op": "add", "status": status} for i, status in cases.items()]
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    (backend,) = read_evidence([tmp_path / "a", tmp_path / "b"])
    assert backend.total.counts == {"passed": 2, "not run": 1}


def test_only_generated_sources_are_replaced_or_removed(tmp_path):
    folder = tmp_path / "operators"
    write_sources(Site(Options(only=("relu", "add"))), tmp_path)
    (folder / "gelu.rst").write_text("Mine")
    write_sources(Site(Options(only=("relu",))), tmp_path)
    assert {path.stem for path in folder.glob("*.rst")} == {
        "index",
        "measured",
        "names",
        "relu",
        "gelu",
    }
    with pytest.raises(UsageError, match="is in the way"):
        write_sources(Site(Options(only=("gelu",))), tmp_path)
    assert (folder / "gelu.rst").read_text() == "Mine"


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["--op", "rellu"], "did you mean relu?"),
        (["--library", "missing.so"], "missing.so"),
        (["--results", "notes.txt"], "notes.txt:1: not a results file"),
        (["--cases", "missing.csv"], "missing.csv: no such file"),
        (["--out", "."], "holds something other than a site"),
    ],
)
def test_wrong_usage_gets_one_line(tmp_path, monkeypatch, capsys, words, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Mine\n")
    assert main(["docs", "--out", "site", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
