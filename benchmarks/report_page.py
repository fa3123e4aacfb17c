"""Measures the HTML report in Chromium, at 10,000 cases and at 100,000.

python benchmarks/report_page.py
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import opref
from opconform._model.finding import Finding
from opconform._model.measures import CurvePoint, Element
from opconform._model.result import Result, Status
from opconform._model.severity import Severity
from opconform._report.results_file import ResultsFile

# From a change of the search box until the new rows are laid out.
SEARCH = """word => {
  const box = document.querySelector("[name=q]"), start = performance.now();
  box.value = word;
  box.dispatchEvent(new Event("input", { bubbles: true }));
  document.body.offsetHeight;
  return performance.now() - start;
}"""


def write_results(path: Path, count: int) -> None:
    """Every operator, with one case in ten failing, each in its own words."""
    draw, ops = random.Random(0), list(opref.operators())
    with ResultsFile(path, {"command": "run", "backend": "cpu", "cases": count}) as file:
        for i in range(count):
            op, dtype = draw.choice(ops), draw.choice(("float32", "float16", "bfloat16"))
            size, failed = draw.randrange(1, 10**6), draw.random() < 0.1
            wrong = f"1 of {size} elements are wrong\nexpected {draw.random()}, got {draw.random()}"
            used = round(draw.uniform(2, 900) if failed else draw.random() / 3, 4)
            x, y = (f"{draw.gauss(0, 9):.7g}" for _ in "xy")
            result = Result(
                f"{op}_{i}/{size}/{dtype}/dense",
                op,
                Status.FAIL if failed else Status.PASS,
                f"cases/{op}.csv",
                i,
                (Finding("value", wrong, {"severity": draw.choice(list(Severity)[1:])}),) * failed,
                dtype,
                size,
                seconds=draw.random() / 100,
                max_ulp=draw.randrange(4),
                bound_used=used,
                worst=Element("y", (draw.randrange(size),), (("x", x),), y, f"{y}1", "1.2e-07"),
                curve=tuple(CurvePoint(round(draw.gauss(0, 9), 4), used) for _ in range(4)),
            )
            file.write(result)


def measure(browser: Browser, folder: Path, count: int) -> list[float]:
    results, html = folder / "results.jsonl", folder / "report.html"
    write_results(results, count)
    started = sum(os.times()[2:4])  # the CPU time of child processes
    command = [sys.executable, "-m", "opconform", "report", results, "--html", html]
    subprocess.run(command, check=True, capture_output=True)
    written = sum(os.times()[2:4]) - started
    page = browser.new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(html.as_uri())
    page.wait_for_selector("body.ready")
    loaded = page.evaluate("performance.now()") / 1000
    metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
    page.focus("[name=q]")
    page.evaluate("new Promise(done => setTimeout(done))")
    searches = [page.evaluate(SEARCH, word) for word in ("r", "relu", "relu float16", "wrong", "")]
    page.close()
    return [html.stat().st_size / 1e6, written, loaded, metrics["ProcessTime"], max(searches)]


def main() -> None:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        small, large = (measure(browser, Path(folder), count) for count in (10_000, 100_000))
    titles = ("size, MB", "writing, CPU s", "loading, s", "loading, CPU s", "slowest search, ms")
    print(f"{'':20}{'10,000':>9}{'100,000':>9}{'ratio':>7}")
    for title, few, many in zip(titles, small, large, strict=True):
        print(f"{title:20}{few:9.1f}{many:9.1f}{many / few:7.1f}")


if __name__ == "__main__":
    main()
