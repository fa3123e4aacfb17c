"""The HTML report, in Chromium."""

import math

import pytest
from playwright.sync_api import expect

from opconform._model.measures import UNBOUNDED, CurvePoint, Element
from support.browser import chromium
from support.reports import HOSTILE, case, hostile_file, report, results_file

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a report, and holds it to no errors and no requests."""
    trouble, pages = [], []

    def open_page(path, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or trouble.append(r.url))
        page.goto(path.as_uri())
        if options.get("java_script_enabled", True):
            page.wait_for_selector("body.ready")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


@pytest.fixture(scope="module")
def two_backends(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    worst = Element("y", (3,), (("x", "-3.0"),), "0.1", "0.2", "0.4")
    wrong = [CurvePoint(x, UNBOUNDED, "1.0", "nan") for x in (2.3e38, math.inf, math.nan)]
    mine = [
        case("a", bound_used=0.25, worst=worst, curve=(CurvePoint(-3, 0.25),)),
        case("b", "fail", cause="nan-lost", severity="edge", bound_used=UNBOUNDED, curve=wrong),
        case("c", "unsupported", text="no strides"),
        case("d", "skipped"),
        case("e", "fail", "tanh", "float16", cause="nan-lost", severity="edge", elements=2),
        case("f", "crash", "tanh", "float16", kind="crash", text="died of SIGSEGV"),
        case("g", "xfail", "tanh", "bfloat16", severity="accuracy"),
        case(
            "h",
            "fail",
            severity="accuracy",
            bound_used=30,
            curve=(CurvePoint(0.5, 30, "0.5", "0.6"), CurvePoint(8, 0.9)),
        ),
    ]
    return report(
        "html",
        results_file(folder / "mine.jsonl", mine, backend="lib:mine.so"),
        results_file(folder / "cpu.jsonl", [case(name) for name in "abc"], cases=8),
    )


def listed(page):
    return "".join(page.locator("#cases .row .link").all_inner_texts())


def filters(page):
    return page.locator("#active .filter small").all_text_contents()


def test_verdict_causes_and_matrix_need_no_scripts(visit, two_backends):
    page = visit(two_backends, java_script_enabled=False)
    assert page.inner_text("h1").startswith("4 cases failed, in 3 groups")
    assert page.locator(".run .badge").all_inner_texts() == ["failed", "incomplete"]
    assert page.locator(".group .severity").all_inner_texts() == ["memory", "edge", "accuracy"]
    assert page.inner_text(".command") == "opconform run cases.csv --case f --backend lib:mine.so"
    titles = page.locator("#matrix thead th").all_inner_texts()
    assert titles[3:] == ["float16", "float32", "largest passing error", "bfloat16"]
    cells = [
        [chip.get_attribute("title") for chip in cell.locator(".chip").all()]
        for cell in page.locator("#matrix td[data-dtype]").all()
    ]
    assert cells == [
        *(["2 failed"], ["1 known failure"], ["2 not run"], ["1 not run"]),
        ["2 failed", "1 passed", "1 unsupported", "1 not run"],
        ["3 passed", "2 not run"],
    ]
    assert page.inner_text("[data-op=relu] .error") == "25% of the bound"


def test_search_and_filters(visit, two_backends):
    page = visit(two_backends)
    assert listed(page) == "fbehgacd"
    found = {
        "sigsegv TANH": "f",
        "float16": "fe",
        "bfloat16": "g",
        "crash": "f",
        "edge relu": "b",
        "known failure": "g",
        "unsupported": "c",
        "wrong": "",  # as a severity, and not as a word of the findings
        '"wrong"': "behgd",
    }
    for query, ids in found.items():
        page.fill("[name=q]", query)
        assert listed(page) == ids, query
    page.click("#clear")
    page.select_option("[name=status]", "backends differ")
    assert listed(page) == "fbehgc"
    page.select_option("[name=severity]", "accuracy")
    assert listed(page) == "hg"
    page.click("[data-op=relu] [data-run='0'] .unsupported")
    assert listed(page) == "c"
    page.click("[data-op=relu] .error a")
    assert "y[3]: x=-3.0, expected 0.1, got 0.2" in page.inner_text("#cases .detail")


def test_every_filter_shows_and_can_be_removed(visit, two_backends):
    page = visit(two_backends)
    page.click("#failures >> text=List 1 case")
    assert "died of SIGSEGV" in page.inner_text("#active")
    page.select_option("[name=op]", "relu")
    assert (listed(page), filters(page)) == ("", ["operator ", "cause "])
    page.click("text=5 without the cause filter")
    assert (listed(page), filters(page)) == ("bhacd", ["operator "])
    page.click("#active .filter")
    assert (len(listed(page)), filters(page)) == (8, [])


def test_the_address_holds_the_view(visit, two_backends):
    page = visit(two_backends)
    page.type("[name=q]", "tanh")
    page.select_option("[name=status]", "failed")
    page.click("#cases .row >> nth=1")
    page.click("nav >> text=Coverage")
    page.reload()
    expect(page.locator("#shown")).to_have_text("1 to 2 of 2")
    assert "--case e" in page.inner_text("#cases .detail")
    assert "q=tanh" in page.get_attribute("nav >> text=Failures", "href")
    for shown in ("1 to 2 of 2", "1 to 3 of 3", "1 to 8 of 8"):
        page.go_back()
        expect(page.locator("#shown")).to_have_text(shown)
    assert (page.url, page.input_value("[name=q]")) == (two_backends.as_uri(), "")
    page.go_forward()
    expect(page.locator("[name=q]")).to_have_value("tanh")
    page.evaluate("location.hash = '#cases?group=length&run=9&sort=x&page=-4&point=.&op=%'")
    expect(page.locator("#shown")).to_have_text("No case matches.")


def test_plots_show_the_bound_and_every_wrong_input(visit, two_backends):
    page = visit(two_backends)
    points = page.locator(".point").all()
    inputs = [point.text_content().split(",")[0].removeprefix("At the input ") for point in points]
    # The largest errors are drawn last, and the right element of a failing case is not drawn.
    assert (inputs[:2], set(inputs[2:])) == (["-3", "0.5"], {"2.3e+38", "inf", "nan"})
    x, y = (
        {
            name: float(p.locator("circle").get_attribute(axis))
            for name, p in zip(inputs, points, strict=True)
        }
        for axis in ("cx", "cy")
    )
    assert sorted(x, key=x.get) == ["-3", "0.5", "2.3e+38", "inf", "nan"]
    assert y["inf"] < y["0.5"] < float(page.get_attribute("line.bound", "y1")) < y["-3"]
    assert page.inner_text("figcaption .failed") == "2 failed"
    points[inputs.index("2.3e+38")].click()
    assert listed(page).startswith("b")
    said = "At the input 2.3e+38, lib:mine.so is wrong: expected 1.0, got nan, past any bound."
    assert page.inner_text(".note b") == said


def test_other_operators_are_plotted_by_size_and_old_results_in_ulps(visit, tmp_path):
    results = [
        case("old", errors=((1, 2), (3, 8.9e43))),
        case("sum", "fail", "reduce_sum", bound_used=5, elements=70_000),
    ]
    page = visit(report("html", results_file(tmp_path / "r.jsonl", results)))
    by_size, in_ulps = page.locator(".point").all_text_contents()
    assert by_size.startswith("With 70,000 elements, cpu is wrong: 5x the bound")
    assert in_ulps.startswith("At the input 1, cpu is 2 ULP off")


def test_every_reason_opens_and_lists_its_cases(visit, tmp_path):
    results = [case(f"c{i}", "unsupported", text=f"lacks {i}") for i in range(200)]
    page = visit(report("html", results_file(tmp_path / "r.jsonl", [case("a"), *results])))
    assert "200 unsupported" in page.inner_text("h1")
    page.click("text=195 more reasons")
    page.click("#reasons >> text=lacks 199")
    assert (listed(page), filters(page)) == ("c199", ["reason "])


def test_a_phone_shows_verdicts_and_commands_and_says_what_is_out_of_view(visit, two_backends):
    page = visit(two_backends, viewport={"width": 390, "height": 800})
    page.click("#cases .row")
    for part in page.locator("#cases :is(.badge, .severity, .copy), .group[open] .copy").all():
        box = part.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] < 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    back, on = page.locator("#matrix .cue button").all()
    expect(on).to_contain_text("with failures")
    on.click()
    expect(back).to_contain_text("←")


def test_the_theme_follows_the_system_and_its_button(visit, two_backends):
    page = visit(two_backends, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_hostile_text_stays_text(visit, tmp_path):
    # Without the page's policy, which would hide a failure to escape.
    page = visit(report("html", hostile_file(tmp_path)), bypass_csp=True)
    page.evaluate("document.querySelectorAll('#cases .row').forEach(row => row.click())")
    assert page.evaluate("window.hit") is None
    assert [page.locator(tag).count() for tag in ("img", "script", "style")] == [0, 2, 1]
    for part in (".run", "#failures", "#reasons", "#matrix", "#accuracy", "#cases tbody"):
        shown = page.text_content(part)
        for text in (*HOSTILE[:3], r"nul\x00", r"lone\udc80\ud800 算子"):
            assert text in shown
    for index in range(len(HOSTILE)):
        page.locator("#matrix td .chip.failed").nth(index).dispatch_event("click")
        assert page.inner_text("#shown") == "1 to 1 of 1"


def test_a_long_list_is_drawn_a_page_at_a_time(visit, tmp_path):
    results = [case(f"case{i:04}") for i in range(3000)]
    page = visit(report("html", results_file(tmp_path / "r.jsonl", results)))
    assert page.locator("*").count() < 1000
    page.click("#next")
    assert page.inner_text("#shown") == "51 to 100 of 3,000"
    page.reload()
    expect(page.locator("#shown")).to_have_text("51 to 100 of 3,000")
    page.fill("[name=q]", "case2999")
    assert listed(page) == "case2999"
