"""A vendor's site, from one command and from a few lines of conf.py."""

import json
import re
import subprocess
import sys

import pytest

from support.harness import ROOT, compile_library, opconform
from support.site import article, table_rows, words

EXAMPLE = ROOT / "examples/own_operator"
PLUGIN = EXAMPLE / "scaled_relu.py"
MARKUP = '<b id="x">**bold**</b> :ref:`nowhere` |sub| link_ {{ 1 + 1 }} --flag'


def library(folder, *changes):
    source = (EXAMPLE / "kernel.c").read_text()
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    (folder / "kernel.c").write_text(source)
    return compile_library(folder / "kernel.c", folder)


def docs(folder, *words):
    return opconform(folder, "docs", "--out", "site", *words, results=False)


def sphinx(folder, *builders, **settings):
    lines = [f"opconform_{name} = {value!r}" for name, value in settings.items()]
    (folder / "conf.py").write_text(
        "\n".join(["extensions = ['opconform.sphinx']", "html_theme = 'furo'", *lines])
    )
    (folder / "index.rst").write_text(
        "Mine\n====\n\n.. toctree::\n\n   operators/index\n   operators/measured\n"
        "   operators/namespaces/nd\n   operators/namespaces/sym\n"
    )
    program = (
        "import sys; from sphinx.cmd.build import main; "
        "sys.exit(max(main(['-b', b, '-q', '-d', 'trees', '.', b]) for b in sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, *builders]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendor")
    quoted = MARKUP.replace('"', '""')
    (folder / "more.csv").write_text(
        f'testcase_name,op_name,input_shapes,input_dtypes\n"{quoted}",scaled_relu,"(3,)",float32\n'
    )
    cases = [
        ("pass", "float32", 0.5),
        ("pass", "float32", 0.25),
        ("skipped", "float32", None),
        ("xfail", "float16", 12),
        ("unsupported", "bfloat16", None),
    ]
    lines = [{"format": 1, "backend": "lib:/somewhere/<i>mine.so", "runtime": MARKUP}]
    lines += [
        {"id": str(i), "op": "scaled_relu", "status": status, "dtype": dtype, "max_ulp": ulp}
        for i, (status, dtype, ulp) in enumerate(cases)
    ]
    refusal = "probe/scaled_relu/invalid/bfloat16/rank-9"
    lines.append({"id": refusal, "op": "scaled_relu", "status": "pass", "dtype": "bfloat16"})
    (folder / "mine.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    options = ["--plugin", PLUGIN, "--cases", "more.csv", "--results", "mine.jsonl"]
    run = docs(folder, "--library", library(folder), "--package", "mine", *options)
    assert (run.code, run.err) == (0, "")
    return folder / "site"


def test_a_new_kernel_gets_its_function_docstring_and_page(site):
    for root, extras in (("nd", "out=None, name=None"), ("sym", "name=None, attr=None, out=None")):
        entry = article(site, f"operators/namespaces/{root}.op").find(class_="function")
        assert entry.dt["id"] == f"mine.{root}.op.scaled_relu"
        assert f"scaled_relu(x=None, scale=_Null, {extras}, **kwargs)" in words(entry)
        assert "Scales the positive elements, and zeroes the others." in words(entry)
        terms = {words(term): words(term.next_sibling) for term in entry.dl("dt")}
        assert terms["scale float, optional, default=1.0"] == "The factor."
        assert entry.find("a", href="../scaled_relu.html")
    page = article(site, "operators/scaled_relu")
    assert page.find("a", href="namespaces/nd.op.html#mine.nd.op.scaled_relu")
    assert article(site, "operators/index").find("a", href="scaled_relu.html")


def test_its_page_has_what_the_plug_in_declares(site):
    page = article(site, "operators/scaled_relu")
    source = "def scaled_relu(x, scale=1.0): return np.where(x <= 0, 0.0, scale * x)"
    assert source in words(page.find(id="formula"))
    parameters = words(page.find(id="parameters"))
    assert "The values. Any shape." in parameters
    assert "The factor. Also tested with 0.7, 0.0, -3.0." in parameters
    assert "for a kernel that computes in float32." in words(page.find(id="error-bound"))
    assert page.find(id="curve").svg
    assert ">>> nd.scaled_relu(x)" in words(page.find(id="example"))
    values = table_rows(page.find(id="boundary-and-special-values"))
    assert ["1e-45", "1e-45", "one step above"] in values
    assert ["NaN", "NaN", ""] in values
    assert "2 rows of scaled_relu.csv, making 8 cases" in words(page.find(id="cases"))


def test_control_flow_has_examples_for_this_library(site):
    page = article(site, "operators/namespaces/nd.contrib")
    for name in ("foreach", "while_loop", "cond"):
        text = words(page.find(id=f"mine.nd.contrib.{name}").parent)
        assert ">>> from mine import nd" in text
        assert f"nd.contrib.{name}(" in text


def test_outcomes_are_kept_apart_by_dtype(site):
    assert table_rows(article(site, "operators/scaled_relu").find(id="measured-results")) == [
        ["dtype", "lib:<i>mine.so"],
        ["float32", "2 passed 1 not run 0.5 ULP"],
        ["float16", "1 failed 12 ULP"],
        ["bfloat16", "1 unsupported"],
        ["refusals", "1 passed"],
    ]
    overview = table_rows(article(site, "operators/measured"))
    assert overview[1] == [f"lib:<i>mine.so {MARKUP}", "3", "1", "1", "1"]
    assert ["scaled_relu", "✓ f32 ✗ f16 ∅ bf16 ✓ refusals 12 ULP"] in overview


def test_a_rows_text_stays_text(site):
    assert MARKUP in words(article(site, "operators/scaled_relu").find(id="cases"))


def test_reading_needs_no_network(site):
    remote = r"""(src=|<link[^>]*href=|url\(|@import\s)["']?(https?:)?//"""
    for file in (*site.rglob("*.html"), *site.rglob("*.css")):
        assert not re.search(remote, file.read_text()), file


def test_a_librarys_text_stays_text(tmp_path):
    (tmp_path / "private.txt").write_text("PRIVATE WORDS")
    text = (
        f"{MARKUP}\n\n.. include:: {tmp_path}/private.txt\n\n.. raw:: html\n\n   <b id='x'>\n\n"
        ">>> open('ran', 'w')\n\nParameters\n----------\n\x1b[31m"
    )
    changes = [
        ('"Scales the positive elements, and zeroes the others."', text),
        ('"The factor."', text),
        ('"scaled_relu"', "../../<b id='x'>\n.. raw:: html"),
        ('"scale"', "`a`_ <b id='x'>"),
    ]
    literals = [(old, json.dumps(new).replace("\\u001b", "\\033")) for old, new in changes]
    folder = tmp_path / "docs"
    folder.mkdir()
    done = sphinx(folder, "html", "doctest", library=str(library(tmp_path, *literals)))
    assert (done.returncode, done.stderr) == (0, "")
    (page,) = (folder / "html/operators").glob("*raw*.html")
    for name in (page.stem, "namespaces/nd.op", "families/namespace_op"):
        assert MARKUP in words(article(folder / "html/operators", name))
    assert ".. include::" in words(article(page.parent, page.stem))
    assert "Nothing was measured" in words(article(page.parent, page.stem))
    for file in (folder / "html").rglob("*.html"):
        assert not re.search("<b id|PRIVATE WORDS|\x1b", file.read_text()), file
    assert not (folder / "ran").exists()
    assert {path.name for path in tmp_path.iterdir()} == {
        *("docs", "kernel.c", "libkernel.so", "private.txt")
    }


def test_a_signature_that_contradicts_the_contract_fails_the_build(tmp_path):
    wrong = library(tmp_path, (".as.f = 1.0", ".as.f = 2.0"))
    message = "the default of scale: 2.0 in the library, 1.0 in the contract"
    run = docs(tmp_path, "--library", wrong, "--plugin", PLUGIN)
    assert (run.code, run.err) == (1, f"scaled_relu disagrees with its contract: {message}\n")
    done = sphinx(tmp_path, "dummy", library=wrong.name, plugins=[str(PLUGIN)])  # without -W
    assert done.returncode == 1
    assert message in done.stderr


def test_a_kernel_or_a_declaration_that_fails_on_its_example_fails_the_build(tmp_path):
    broken = "from opref import declare\n@declare.elementwise('x')\ndef broken(x): return nothing\n"
    (tmp_path / "broken.py").write_text(broken)
    wrong = library(tmp_path, ("? 0 : scale * value", "? 1 : scale * value + 1"))
    run = docs(tmp_path, "--library", wrong, "--plugin", PLUGIN, "broken.py")
    assert run.code == 1
    assert "the declaration of broken fails on its example: NameError" in run.err
    assert "scaled_relu fails its own example" in run.err
    assert not (tmp_path / "site").exists()
