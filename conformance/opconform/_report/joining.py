"""Chooses among several results of one case, so that joining files never hides a failure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from opconform._model.finding import Finding
from opconform._model.result import ACCOUNTING, Result, Status
from opconform._report.ledger import Asked
from opconform._report.results_file import Stored
from opconform._suite.support import is_undeclared

REPEATED = Finding(ACCOUNTING, "more than one result came back for this id, so none is trusted")


def supersedes(later: Result, earlier: Result) -> bool:
    """Whether the result of a later run takes the place of an earlier one."""
    if later.called or later.status not in (Status.SKIPPED, Status.UNSUPPORTED):
        return True
    if is_undeclared(earlier) and later.status is Status.UNSUPPORTED:
        return later.red or not earlier.red or not is_undeclared(later)
    # The kernel was not called, so nothing is known to be fixed.
    return not earlier.red and (later.red or not earlier.called)


def one_each(header: Mapping[str, Any], results: Iterable[Result]) -> dict[str, Result]:
    """The results of one run, by id. `opconform run` gives each id once, so a repeat is red."""
    found: dict[str, Result] = {}
    for result in results:
        if (first := found.get(result.id)) is None:
            found[result.id] = result
        elif header.get("command") == "run":
            found[result.id] = repeated(result if result.red and not first.red else first)
        elif not first.red:
            found[result.id] = result
    return found


def repeated(result: Result) -> Result:
    findings = result.findings if REPEATED in result.findings else (REPEATED, *result.findings)
    return replace(result, status=result.status if result.red else Status.ERROR, findings=findings)


def joined(files: Iterable[Stored]) -> dict[str, Result]:
    """The results of several runs, by id. The files are in the order of time."""
    found: dict[str, Result] = {}
    for stored in files:
        for name, result in one_each(stored.header, stored.results).items():
            if name not in found or supersedes(result, found[name]):
                found[name] = result
    return found


def whole_header(files: Sequence[Stored]) -> dict[str, Any]:
    """The header of the run that these shards and reruns are parts of."""
    base = next((s for s in files if not s.header.get("rerun_of")), files[0]).header
    of_a_part = ("rerun_of", "cases", "ids", "data")
    header = {name: value for name, value in base.items() if name not in of_a_part}
    for part, whole in (("cases", "suite_cases"), ("ids", "suite_ids")):
        if whole in base:
            header[part] = base[whole]
    runtimes = dict.fromkeys(str(stored.header.get("runtime", "")) for stored in files)
    filters = [stored.header.get("filters", {}) for stored in files]
    ops, ids = (sorted({n for each in filters for n in each.get(k) or ()}) for k in ("op", "case"))
    header["asked"] = asdict(Asked(ops, ids))
    return header | {"runtime": "; ".join(runtimes), "shard": "1/1"}
