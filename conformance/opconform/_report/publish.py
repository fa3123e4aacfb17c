"""Reports results that are all at hand."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opconform._model.result import Result
from opconform._report import speed
from opconform._report.coverage.tally import CoverageTally
from opconform._report.coverage.wording import as_text
from opconform._report.results_file import ResultsFile
from opconform._report.terminal import Terminal


def publish(
    results: Sequence[Result],
    path: Path | None,
    header: Mapping[str, Any],
    rerun: Callable[[Result], str] | None = None,
) -> bool:
    """Print the results and write them to `path`, if any. Returns whether one of them is red."""
    header = {"cases": len(results), **header}  # so that a file that was cut short shows it
    coverage = CoverageTally(header, results).coverage()
    with (
        ResultsFile(path, header) as file,
        Terminal(len(results), rerun, lambda: as_text(coverage)) as terminal,
    ):
        for result in results:
            file.write(result, coverage if result is results[-1] else None)
            terminal.add(result)
        for line in speed.lines(header, results):
            terminal.say(line)
    return any(result.red for result in results)
