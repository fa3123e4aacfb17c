"""The HTML report, in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.reports import HOSTILE, case, hostile_file, report, results_file

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not path:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the page is tested in Chromium, and there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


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
    mine = [
        case("a", max_ulp=1, errors=((-3, 1),)),
        case("b", "fail", cause="nan-lost", max_ulp=900, errors=((0.5, 900), (8, 30))),
        case("c", "unsupported"),
        case("d", "skipped"),
        case("e", "fail", "tanh", "float16", cause="nan-lost", elements=2),
        case("f", "crash", "tanh", "float16", text="died of SIGSEGV"),
        case("g", "xfail", "tanh", "float16"),
    ]
    return report(
        "html",
        results_file(folder / "mine.jsonl", mine, backend="lib:mine.so"),
        results_file(folder / "cpu.jsonl", [case(name) for name in "abc"], cases=7),
    )


def listed(page):
    return "".join(page.locator("#cases .row .link").all_inner_texts())


def test_verdict_causes_and_matrix_need_no_scripts(visit, two_backends):
    page = visit(two_backends, java_script_enabled=False)
    assert page.inner_text("h1") == "3 cases failed, in 2 groups, and results are missing"
    assert page.locator(".run .badge").all_inner_texts() == ["failed", "incomplete"]
    assert page.inner_text(".command") == "opconform run cases.csv --case e --backend lib:mine.so"
    cells = [
        [chip.get_attribute("title") for chip in cell.locator(".chip").all()]
        for cell in page.locator("#matrix td[data-dtype]").all()
    ]
    assert cells == [
        ["2 failed", "1 known failure"],
        ["3 not run"],
        ["1 failed", "1 passed", "1 unsupported", "1 not run"],
        ["3 passed", "1 not run"],
    ]


def test_search_filters_and_links(visit, two_backends):
    page = visit(two_backends)
    assert listed(page) == "befgacd"
    page.fill("[name=q]", "sigsegv TANH")
    assert listed(page) == "f"
    assert "--case f" in page.inner_text("#cases .detail")
    page.click("#clear")
    page.select_option("[name=status]", "backends differ")
    assert listed(page) == "befgc"
    page.click("[data-op=relu] [data-run='0'] .unsupported")
    assert listed(page) == "c"
    page.click("text=List 2 cases")
    assert listed(page) == "be"
    page.reload()
    expect(page.locator("#shown")).to_have_text("1 to 2 of 2 with one cause")
    page.select_option("[name=sort]", "elements")
    assert listed(page) == "eb"


def test_plots_put_errors_over_their_inputs(visit, two_backends):
    page = visit(two_backends)
    points = page.locator("circle").all()
    x, y = ([float(point.get_attribute(axis)) for point in points] for axis in ("cx", "cy"))
    assert [point.text_content().split(" on ")[0] for point in points] == [
        "900 ULP at 0.5",
        "30 ULP at 8",
        "1 ULP at -3",
    ]
    assert x[2] < x[0] < x[1]
    assert y[0] < y[1] < y[2]
    points[0].click()
    assert listed(page).startswith("b")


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
    for part in (".run", "#failures", "#matrix", "#accuracy", "#cases tbody"):
        shown = page.text_content(part)
        for text in (*HOSTILE[:3], r"nul\x00", r"lone\udc80\ud800 算子"):
            assert text in shown
    for index in range(len(HOSTILE)):
        page.locator("#matrix .chip[data-status=failed]").nth(index).dispatch_event("click")
        assert page.inner_text("#shown") == "1 to 1 of 1"


def test_a_long_list_is_drawn_a_page_at_a_time(visit, tmp_path):
    results = [case(f"case{i:04}") for i in range(3000)]
    page = visit(report("html", results_file(tmp_path / "r.jsonl", results)))
    assert page.locator("*").count() < 1000
    page.click("#next")
    assert page.inner_text("#shown") == "51 to 100 of 3,000"
    page.fill("[name=q]", "case2999")
    assert listed(page) == "case2999"
