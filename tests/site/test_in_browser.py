"""The site of a `py:` backend: its pages, and its search and layout in Chromium."""

from pathlib import Path

import pytest

import opref
from opconform._cli import main
from opconform._mappings.aclnn import pascal_case
from opconform._mappings.names import other_names
from opconform._site import project
from opconform._site.model import Options, Site
from opconform._site.names import search_data
from support.browser import chromium
from support.harness import opconform
from support.reports import case, results_file
from support.site import article, table_rows, words

LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
KERNELS = '''
import numpy as np

def softmax_v2(x: np.ndarray, axes=(-1,)):
    """Subtracts the <b>maximum</b> first."""

def exp(x): ...
log_softmax_v2 = layer_norm_v3 = layer_norm_v4 = apply_adam_w = nan_to_num = exp
'''


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    (folder / "mine.py").write_text(KERNELS)
    results = [
        case("a", op="exp", max_ulp=2, bound_used=0.31),
        case("b", "fail", "exp", "float16", max_ulp=9, bound_used=4.2),
        case("c", op="softmax_v2", max_ulp=8.9e43),  # as release 0.1.0 wrote it
    ]
    results_file(folder / "mine.jsonl", results, backend="py:mine.py")
    words = ["--backend", "py:mine.py", "--results", "mine.jsonl", "--out", "site"]
    run = opconform(folder, "docs", *words, results=False)
    assert (run.code, run.err) == (0, "")
    return folder / "site"


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield browser.new_page(offline=True)


def test_the_site_has_the_backends_operators_and_functions(site):
    listed = [row[1] for row in table_rows(article(site, "operators/index"))[1:]]
    assert sorted(" ".join(listed).split()) == [
        *("apply_adam_w", "exp", "layer_norm_v3", "layer_norm_v4", "log_softmax_v2", "nan_to_num"),
        "softmax_v2",
    ]
    text = words(article(site, "operators/softmax_v2").find(id="in-the-library-s-words"))
    assert "mine.softmax_v2(x, axes=(-1,)) Subtracts the <b>maximum</b> first." in text


def test_errors_are_shares_of_the_bound(site):
    rows = table_rows(article(site, "operators/exp").find(id="measured-results"))
    assert ["float32", "1 passed 31% of the bound, 2 ULP"] in rows
    assert ["float16", "1 failed 4.2x the bound, 9 ULP"] in rows
    rows = table_rows(article(site, "operators/softmax_v2").find(id="measured-results"))
    assert ["float32", "1 passed"] in rows
    assert "e+43" not in words(article(site, "operators/measured"))


def test_a_backend_without_results_is_measured(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def logical_not(x): return x != 0\n")
    measured = []
    monkeypatch.setattr(project, "build", lambda site, out: measured.extend(site.backends))
    assert main(["docs", f"--backend=py:{tmp_path}/mine.py", f"--out={tmp_path}/site"]) == 0
    (backend,) = measured
    assert (backend.name, list(backend.by_operator)) == ("py:mine.py", ["logical_not"])
    assert backend.total.outcome == "failed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--backend py:none.py", "cannot load backend py:none.py: no such file"),
        ("--backend py:empty.py", "py:empty.py has none of the operators"),
        ("--backend py:mine.py --op relu", "relu: mine.py does not have this operator"),
        ("--library py:mine.py", "did you mean --backend py:mine.py?"),
        ("--backend py:mine.py --library a.so", "give either a library or a backend"),
    ],
)
def test_a_backend_that_cannot_be_documented(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(KERNELS)
    (tmp_path / "empty.py").touch()
    assert main(["docs", "--out=site", *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_table_of_names_leads_to_the_pages(site):
    rows = table_rows(article(site, "operators/names"))
    assert ["aclnnSoftmax", "softmax_v2"] in rows
    assert ["aten.native_layer_norm", "layer_norm_v3, layer_norm_v4"] in rows
    assert "aclnnSoftmax" in words(article(site, "operators/softmax_v2"))


@pytest.mark.parametrize(
    ("query", "first"),
    [("softmax", "softmax_v2"), ("LayerNorm", "layer_norm_v4"), ("roundoff", "apply_adam_w")],
)
def test_the_search_page_lists_the_operator_first_and_once(site, page, query, first):
    page.goto(f"{(site / 'search.html').as_uri()}?q={query}")
    page.wait_for_selector("text=Search finished")
    links = [a.get_attribute("href") for a in page.locator("ul.search li > a").all()]
    assert links[0] == f"operators/{first}.html"
    assert len(links) == len(set(links))


@pytest.fixture(scope="module")
def first_pages(site, page):
    """Gives the first page for each query, on the site of all the bundled operators."""
    data = search_data(Site(Options()))
    script = """([queries, data, place]) => {
        const find = OperatorSearch.finder(JSON.parse(data));
        return queries.map((query) => find(query)[place]?.page.title);
    }"""

    def search(queries, place=0):
        page.goto((site / "search.html").as_uri())
        found = page.evaluate(script, [list(queries), data, place])
        return dict(zip(queries, found, strict=True))

    return search


SPELLINGS = {
    "softmax_v2": "softmax Softmax aclnnSoftmax SoftmaxV3 tf.nn.softmax",
    "layer_norm_v4": "LayerNorm layernorm layer_norm nn.LayerNorm LayerNormalization",
    "rms_norm": "RMSNorm RMSNormalization aclnnRmsNorm F.rms_norm()",
    "arg_max_v2": "argmax ArgMax arg_max ArgMaxD np.argmax aclnnArgMaxGetWorkspaceSize",
    "mat_mul_v3": "matmul MatMul MatMulV2",
    "blas_gemm": "gemm",
    "batch_mat_mul_v3": "bmm BatchMatMul",
    "softmax_grad": "softmax_backward SoftmaxBackward",
    "swish": "SiLU torch.nn.SiLU",
    "apply_adam_w": "AdamW torch.optim.AdamW",
    "add": "aten::add.Tensor Tensor.add_ aclnnInplaceAdd torch.add",
    "leaky_relu": "LeakyReLU",  # which is MXNet's name for elu and prelu too
    "reduce_sum": "sum ReduceSum",
    "add_n": "aclnnSum",
    "maximum": "Max",
    "is_nan": "IsNaN torch.isnan",
    "concat_d": "concat cat",
    "clip_by_value_v2": "clamp clip",
    None: "run expectations _ .",
}


def test_names_are_found_however_they_are_written(first_pages):
    wanted = {query: op for op, queries in SPELLINGS.items() for query in queries.split()}
    wanted |= {" rms norm ": "rms_norm", "softmax gradient": "softmax_grad"}
    assert first_pages(wanted) == wanted


def test_every_name_finds_an_operator_that_bears_it(first_pages):
    bearers = {}
    for op in opref.operators():
        for name in (op, pascal_case(op), *(n for ns in other_names(op).values() for n in ns)):
            bearers.setdefault(name, set()).add(op)
    strays = {n: op for n, op in first_pages(bearers).items() if op not in bearers[n]}
    # These are MXNet's words for hardtanh and select, but PyTorch's meaning comes first.
    pytorchs = {"clip": "clip_by_value_v2", "where": "select_v2"}
    # These are ONNX's, and spell another operator's own name. The bearer comes next.
    own = {"SwiGLU": "swi_glu", "GroupedMatMul": "grouped_matmul", "ScatterND": "scatter_nd"}
    assert strays == pytorchs | own
    assert all(op in bearers[name] for name, op in first_pages(own, place=1).items())


@pytest.mark.parametrize("name", ["apply_adam_w", "softmax_v2", "nan_to_num", "names", "measured"])
def test_nothing_overflows_is_cut_in_silence_or_breaks(site, page, name):
    page.goto((site / f"operators/{name}.html").as_uri())
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(LAYOUT_FAULTS) == []


def test_results_show_on_a_desktop_and_a_phone_says_where_they_are(site, page):
    page.goto((site / "operators/apply_adam_w.html").as_uri())
    values = page.locator("#boundary-and-special-values")
    page.set_viewport_size({"width": 390, "height": 800})
    values.locator("text=scroll for more →").wait_for()
    values.locator(".table-wrapper").evaluate("(box) => { box.scrollLeft = 9999 }")
    values.locator("text=← scroll for more").wait_for()
    page.set_viewport_size({"width": 1280, "height": 800})
    values.locator("text=scroll for more").wait_for(state="detached")
    assert values.locator("th").all_inner_texts() == ["Change", "new var", "new m", "new v"]


def test_the_layout_check_sees_each_fault(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / "operators/softmax_v2.html").as_uri())
    page.add_style_tag(content="article .opc-number { white-space: normal } p { width: 1px }")
    page.add_style_tag(content="h1 { width: 999px } .opc-cue { display: none }")
    faults = " ".join(page.evaluate(LAYOUT_FAULTS))
    for text in ("px wide", "cut with no cue", "broken number: -inf"):
        assert text in faults


def test_a_word_that_was_searched_for_leaves_the_plot_alone(site, page):
    page.goto(f"{(site / 'operators/exp.html').as_uri()}?highlight=x+exp")
    page.wait_for_selector("#formula .highlighted")
    assert page.locator(".opc-plot text.name").all_text_contents() == ["y", "x"]
    assert page.locator(".opc-plot rect").count() == 0
