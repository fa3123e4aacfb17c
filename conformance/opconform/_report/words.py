"""The smallest pieces of wording, which the terminal and the reports share."""

from opconform._model.finding import Finding
from opconform._model.result import Result

COVERAGE_INDENT = 14


def printable(text: str) -> str:
    """Text from a file or a library, with its control characters escaped."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def summary(finding: Finding) -> str:
    """The message without the case's own details, so that cases with one reason count together."""
    return str(finding.detail.get("summary", finding.message))


def severity_line(result: Result) -> list[str]:
    return [f"severity: {result.severity}"] if result.severity else []


def title(finding: Finding) -> str:
    defect = finding.kind == "cause" and finding.detail.get("class")
    return f"cause ({defect})" if defect else finding.kind
