"""The pages of contracts that have optional parts, uneven lists or no kernel."""

import dataclasses

import pytest

import opnative
import opref
from opconform._site.agreement import disagreements
from opconform._site.model import Options, Site
from opconform._site.operator_page import operator_page
from opnative.abi import bundled_path
from opref.declare import Attr
from support.harness import ROOT, opconform
from support.site import article, table_rows, words


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The build runs every example, and fails on a warning."""
    folder = tmp_path_factory.mktemp("forms")
    (folder / "more.py").write_text(ABSENT_OUTPUT)
    chosen = [f"--op={name}" for name in ("capped", "parts", "positives", "two_lists", "lone")]
    plugins = ["--plugin", ROOT / "tests/models/declarations.py", "--plugin", "more.py"]
    run = opconform(folder, "docs", "--out", "site", *plugins, *chosen, results=False)
    assert (run.code, run.err) == (0, "")
    return folder / "site"


ABSENT_OUTPUT = '''
from opref.declare import Input, Output, Sample, operator, signatures

@operator(
    Input("x"),
    outputs=(Output("extra", optional=True), Output("y")),
    signatures=signatures("T -> T T", T=["float32"]),
    shapes=lambda x: [None, x.shape],
    arrange=lambda shape: [Sample((shape,))],
    family="own",
)
def lone(x):
    """Never has its first output."""
    return None, -x
'''


def types(site, name):
    tables = article(site, f"operators/{name}").find(id="parameters")
    return {row[0]: row[1] for row in table_rows(tables)}


def test_optional_attributes_and_outputs_are_marked(site):
    assert types(site, "capped")["cap"] == "float, optional"
    assert "capped(x, cap=None) -> y" in words(article(site, "operators/capped"))
    assert types(site, "parts")["y"] == "tensor"
    assert types(site, "parts")["negative"] == "tensor, optional"


def test_an_absent_output_is_shown_as_such(site):
    assert ">>> extra is None True" in words(article(site, "operators/lone").find(id="example"))


def test_a_shape_that_depends_on_the_data(site):
    assert types(site, "positives")["y"] == "tensor, its shape depends on the data"
    values = article(site, "operators/positives").find(id="boundary-and-special-values")
    assert ["The example", "1, 3"] in table_rows(values)
    assert ["All -inf", "empty"] in table_rows(values)


def test_lists_name_their_lengths(site):
    found = types(site, "two_lists")
    assert (found["a"], found["b"]) == ("list of A tensors", "list of B tensors")


def test_a_librarys_default_may_stand_for_an_absent_attribute():
    info = opnative.load().operators["hardtanh"].info
    low, high = opref.hardtanh.attrs
    op = dataclasses.replace(opref.hardtanh, attrs=(Attr(low.name, "float", optional=True), high))
    assert list(disagreements(info, op)) == []
    required = dataclasses.replace(info.attrs[0], default=None), info.attrs[1]
    (found,) = disagreements(dataclasses.replace(info, attrs=required), op)
    assert "attribute min_val is required: True in the library" in found


def test_a_bundled_contract_without_a_kernel_has_its_page(monkeypatch, caplog):
    library = opnative.Library(bundled_path(), "without_relu")
    library.operators = {name: op for name, op in library.operators.items() if name != "relu"}
    monkeypatch.setattr(opnative, "load", lambda *_, **__: library)
    site = Site(Options(only=("relu",)))
    text = operator_page(site, site.entries["relu"]).astext()
    assert "libopconform.so has no kernel for it" in text
    assert ">>> opref.relu(" in text
    assert "nd.relu" not in text
    assert (list(site.disagreements()), caplog.records) == ([], [])


def test_the_librarys_words_do_not_displace_the_contracts():
    site = Site(Options(only=("softmax_grad",)))
    entry = site.entries["softmax_grad"]
    parameters, _, rest = operator_page(site, entry).astext().partition("In the library's words")
    assert "The forward output s." in parameters
    assert entry.description.info.inputs[0].description in rest


def test_a_page_has_the_operators_other_names():
    site = Site(Options(only=("swish",)))
    text = operator_page(site, site.entries["swish"]).astext()
    assert "torch.nn.functional.silu" in text.partition("Other names")[2]
