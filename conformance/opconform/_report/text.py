"""The words that every kind of report uses for a result."""

import functools
from collections.abc import Iterable

from opconform._model.finding import Finding
from opconform._model.measures import UNBOUNDED
from opconform._model.result import Result, Status, cause_of
from opconform._report.words import printable, severity_line, summary, title

_MOST_CHARACTERS = 8000
# More ULPs than this tell only that the right result is near zero, or that the kernel's is wild.
MOST_ULPS = 1e4


def one_line(text: object, most: int = 1000) -> str:
    """Printable, so also valid in XML and UTF-8."""
    if type(text) is str and len(text) <= most and text.isprintable():  # as nearly all are
        return text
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


def share(used: float | None) -> str:
    """A share of the allowed error: "31%" within the bound, and "4.2x" or "∞" past it."""
    if used is None or used != used:
        return ""
    if used >= UNBOUNDED:
        return "∞"
    if used > 1:
        return f"{ulps(float(f'{used:.3g}') if used > 1.01 else used)}x"
    return "<1%" if 0 < used < 0.01 else f"{used:.0%}"


def largest_errors(results: Iterable[Result]) -> tuple[float | None, float | None]:
    """The largest share of the bound, and the most ULPs unless some are past telling."""
    used = most = None
    for result in results:
        used = used if result.bound_used is None else max(used or 0, result.bound_used)
        most = most if result.max_ulp is None else max(most or 0, result.max_ulp)
    # Beside a wrong NaN, the ULPs of the other elements would suggest that all is well.
    return used, most if (most or 0) < MOST_ULPS and (used or 0) < UNBOUNDED else None


def accuracy(results: Iterable[Result]) -> str:
    """The largest error of some results, such as "31% of the bound, 2 ULP", or nothing."""
    return _accuracy(*largest_errors(results))


@functools.lru_cache(4096)
def _accuracy(used: float | None, most: float | None) -> str:
    if used is None:
        words = ""
    elif used >= UNBOUNDED:
        words = "past any bound"
    else:
        words = f"{share(used)} {'the' if used > 1 else 'of the'} bound"
    return ", ".join(filter(None, (words, "" if most is None else f"{ulps(most)} ULP")))


def worst_element(result: Result) -> str:
    if not (worst := result.worst):
        return ""
    given = "".join(f"{name}={value}, " for name, value in worst.inputs)
    values = f"expected {worst.expected}, got {worst.got}, allowed error {worst.allowed}"
    return one_line(f"{worst.output}{list(worst.at)}: {given}{values}")
