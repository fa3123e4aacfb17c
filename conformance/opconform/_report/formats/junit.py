"""JUnit XML, with only the elements and attributes that the strictest readers allow."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree as ET

from opconform._model.result import Result, Status
from opconform._report import text
from opconform._report.coverage import wording
from opconform._report.formats.ordering import worst_first
from opconform._report.runs import Run

_NOT_THE_BACKEND = (Status.INVALID, Status.UNKNOWN_OP, Status.ERROR)


def render(runs: Sequence[Run]) -> bytes:
    root = ET.Element("testsuites", name="opconform")
    root.extend([_suite(run) for run in runs])
    for name in ("tests", "failures", "errors"):
        root.set(name, str(sum(int(suite.attrib[name]) for suite in root)))
    ET.indent(root)
    return bytes(ET.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _tag(result: Result) -> str | None:
    if result.red:
        return "error" if result.status in _NOT_THE_BACKEND else "failure"
    return None if result.status in (Status.PASS, Status.OK) else "skipped"


def _coverage(run: Run) -> dict[str, str]:
    if run.coverage is None:
        return {"coverage": wording.NOT_RECORDED}
    lines = {f"coverage.{label}": line for label, line in wording.lines(run.coverage).items()}
    return {"coverage": wording.heading(run.coverage), **lines}


def _suite(run: Run) -> ET.Element:
    suite = ET.Element("testsuite", name=run.label)
    properties = ET.SubElement(suite, "properties")
    for name, value in (run.facts | _coverage(run)).items():
        ET.SubElement(properties, "property", name=name, value=value)
    for result in worst_first(run):
        case = ET.SubElement(
            suite,
            "testcase",
            classname=f"{run.label}.{text.one_line(result.op) or 'rows'}",
            name=text.one_line(result.id),
            time=f"{result.seconds or 0:.3f}",
        )
        if tag := _tag(result):
            severity = f" ({result.severity})" if result.severity else ""
            message = f"{result.status}{severity}: {text.gist(result)}".removesuffix(": ")
            outcome = ET.SubElement(case, tag, type=result.status.value, message=message)
            outcome.text = run.account(result)
    if reasons := "; ".join(map(str, run.shortfalls)):  # or a CI system would show the run as green
        case = ET.SubElement(suite, "testcase", classname=f"{run.label}.run", name="whole run")
        ET.SubElement(case, "error", type="incomplete", message=reasons)
    tags = Counter(element.tag for element in suite.iter())
    suite.attrib |= {
        "tests": str(tags["testcase"]),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "skipped": str(tags["skipped"]),
        "time": f"{sum(result.seconds or 0 for result in run.results):.3f}",
    }
    if started := run.facts.get("started"):
        suite.set("timestamp", started.removesuffix("+00:00"))
    return suite
