"""Results files for testing the reports."""

from opconform._cli import main
from opconform._model.finding import Finding
from opconform._model.measures import CurvePoint, Element
from opconform._model.result import Result, Status
from opconform._report.results_file import ResultsFile

HOSTILE = (
    "</script><script>window.hit=1</script>",
    '"><img src=x onerror="window.hit=1"><!--',
    "]]> &amp; {{ 7*7 }} </style></title></details>",
    "a|b\\|c `` ``` [link](x) **bold**\n# heading\n```",
    "nul\x00 esc\x1b[31m cr\r \ufffe \u202e lone\udc80\ud800 算子",
    "=1+1",
    "x;@SUM(1)\n-2",
    "__proto__",
)


def case(name, status="pass", op="relu", dtype="float32", *, cause=None, text="wrong", **more):
    detail = {"severity": more.pop("severity")} if "severity" in more else {}
    findings = [] if status == "pass" else [Finding(more.pop("kind", "value"), text, detail)]
    findings += [Finding("cause", f"because of {cause}", {"class": cause})] if cause else []
    more = {"file": "cases.csv", "line": 2, "elements": 8, "seconds": 0.01} | more
    return Result(name, op, Status(status), findings=tuple(findings), dtype=dtype, **more)


def results_file(path, results, **header):
    usual = {"command": "run", "paths": ["cases.csv"], "backend": "cpu", "seed": 0}
    with ResultsFile(path, usual | {"cases": len(results)} | header) as file:
        for result in results:
            file.write(result)
    return path


def hostile_file(folder):
    """Every text that a report shows is one of `HOSTILE`."""
    results = [
        case(f"{text}{status}", status, text, text, cause=text, text=text, file=text, **measured)
        for text in HOSTILE
        for status, measured in (
            ("fail", {"bound_used": 2, "curve": (CurvePoint(1, 2, text, text),)}),
            ("unsupported", {"worst": Element(text, (), ((text, text),), text, text, text)}),
        )
    ]
    everything = "".join(HOSTILE)
    return results_file(folder / "hostile.jsonl", results, backend=everything, runtime=everything)


def report(kind, *files):
    path = files[0].with_name(f"report.{kind}")
    assert main(["report", *map(str, files), f"--{kind}", str(path)]) == 0
    return path
