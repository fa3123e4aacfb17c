"""The words that every kind of report uses for a result."""

from opconform._model.finding import Finding
from opconform._model.result import Result, Status, cause_of
from opconform._report.terminal import printable, severity_line, summary, title

_MOST_CHARACTERS = 8000


def one_line(text: object, most: int = 1000) -> str:
    """Printable, so also valid in XML and UTF-8."""
    return clipped(printable(str(text)[: most + 1]).replace("\n", "\\n"), most)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def place(result: Result) -> str:
    return one_line(":".join(str(part) for part in (result.file, result.line) if part))


def gist(result: Result) -> str:
    """The reason for a known failure, the cause of another, or how the first finding begins."""
    told = [f for f in result.findings if f.kind != "warning"]
    known = [f for f in told if f.kind == "expected" and result.status is Status.XFAIL]
    first = next(iter(known), None) or cause_of(result) or next(iter(told), None)
    message = summary(first) if isinstance(first, Finding) else first.message if first else ""
    lines = message.removeprefix(f"{result.file}:{result.line}: ").split("\n")
    worst = [line for line in lines[1:] if line.startswith("expected ")]
    return one_line("; ".join([lines[0], *worst[:1]]), 300)


def reason(result: Result) -> str:
    """Why a green case did not pass, in words that the cases like it share."""
    if result.status is Status.TOLERATED:
        return one_line(f"severity {result.severity}, in {result.op}", 300)
    return gist(result)


def findings(result: Result) -> str:
    lines = [f"{title(f)}: {f.message}".replace("\n", "\n  ") for f in result.findings]
    lines += severity_line(result)
    return clipped(printable("\n".join(lines)[: _MOST_CHARACTERS + 1]), _MOST_CHARACTERS)


def ulps(error: float | None) -> str:
    if error is None or error != error:
        return ""
    return f"{error:.4g}" if error < 1e4 else f"{error:.1e}".replace("e+0", "e").replace("e+", "e")
