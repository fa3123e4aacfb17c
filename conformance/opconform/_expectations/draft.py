"""Writes the expectations that declare just the failures of some runs."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from opconform._diagnosis import cause_of
from opconform._expectations.known import EXPECTED, kinds_of
from opconform._expectations.patterns import Describer, Patterns, literal
from opconform._expectations.reader import FORMAT
from opconform._probes import PREFIX
from opconform._report.results_file import Stored
from opconform._result import EXECUTED, FAULTS, Result, Status

_FAILED = FAULTS | {Status.XFAIL}


@dataclass(frozen=True)
class _Manner:
    """How a case fails. `reason` is set if an entry gave one already."""

    kinds: tuple[str, ...]
    cause: str | None
    sometimes: bool
    reason: str


@dataclass(frozen=True)
class Entry:
    ops: tuple[str, ...]
    manner: _Manner
    patterns: tuple[str, ...]
    failures: tuple[Result, ...]

    def toml(self) -> str:
        manner = self.manner
        fields = {
            "op": _one_or_all(self.ops),
            "reason": manner.reason or _reason(min(self.failures, key=_smallest)),
            "kind": _one_or_all(manner.kinds),
            "cause": manner.cause,
            "sometimes": manner.sometimes,
            "cases": _one_or_all(self.patterns),
        }
        body = tomli_w.dumps({key: value for key, value in fields.items() if value})
        return f"[[known]]  # failing cases: {len(self.failures)}\n{body}"


def entries(runs: Sequence[Stored]) -> list[Entry]:
    """A case that fails in one run and passes in another fails `sometimes`."""
    outcomes: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for result in run.results:
            outcomes[result.op][result.id].append(result)
    found = [entry for op in sorted(outcomes) for entry in _entries_of(op, outcomes[op])]
    return list(_joined(found, outcomes))


def text(found: Sequence[Entry], runs: Sequence[Stored], folder: Path) -> str:
    """The whole file, for `folder`. It keeps the profile that the runs had."""
    head: dict[str, Any] = {"format": FORMAT}
    paths = {path for run in runs for path in run.header.get("paths", ()) if Path(path).exists()}
    if paths:
        head["suite"] = sorted(os.path.relpath(Path(p).resolve(), folder.resolve()) for p in paths)
    if profile := profile_of(runs[0]):
        head["profile"] = profile
    return "\n".join([tomli_w.dumps(head), *(entry.toml() for entry in found)])


def profile_of(run: Stored) -> Any:
    return (run.header.get("expectations") or {}).get("profile") or {}


def _entries_of(op: str, outcomes: Mapping[str, list[Result]]) -> Iterator[Entry]:
    groups: dict[_Manner, list[Result]] = defaultdict(list)
    for results in outcomes.values():
        if failed := [result for result in results if result.status in _FAILED]:
            executed = sum(result.status in EXECUTED for result in results)
            groups[_manner(failed, passed=executed > len(failed))].append(failed[0])
    describer = Describer(outcomes.keys() if groups else ())
    for manner, failures in sorted(groups.items(), key=lambda group: repr(group[0])):
        ids = sorted(result.id for result in failures)
        patterns = map(literal, ids) if manner.sometimes else describer.describe(ids)
        yield Entry((op,), manner, tuple(patterns), tuple(failures))


def _manner(failed: Sequence[Result], *, passed: bool) -> _Manner:
    kinds = {kind for result in failed for kind in kinds_of(result)}
    causes = {cause.defect if (cause := cause_of(result)) else None for result in failed}
    racy = "nondeterministic" in kinds
    if racy:  # the next run may hit the race both times, or in the other of its two calls
        kinds |= {"value"}
    steady = len(causes) == 1 and not racy and "timeout" not in kinds
    cited = (
        f for r in failed if r.status is Status.XFAIL for f in r.findings if f.kind == EXPECTED
    )
    reason = next((str(finding.detail.get("reason", "")) for finding in cited), "")
    return _Manner(tuple(sorted(kinds)), causes.pop() if steady else None, passed or racy, reason)


def _joined(
    found: Sequence[Entry], outcomes: Mapping[str, Mapping[str, object]]
) -> Iterator[Entry]:
    """Operators whose probes fail alike, with one cause, share an entry."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in found:
        own = f"{PREFIX}{entry.ops[0]}/"
        patterns = tuple(text.replace(own, f"{PREFIX}*/", 1) for text in entry.patterns)
        shared = Patterns(patterns)
        joins = (
            entry.manner.cause
            and not entry.manner.sometimes
            and all(text.startswith(own) for text in entry.patterns)
            and sum(name in shared for name in outcomes[entry.ops[0]]) == len(entry.failures)
        )
        groups[(entry.manner, patterns) if joins else id(entry)].append(entry)
    for key, (first, *others) in groups.items():
        if others and isinstance(key, tuple):
            ops = (*first.ops, *(entry.ops[0] for entry in others))
            failures = (*first.failures, *(r for entry in others for r in entry.failures))
            first = replace(first, ops=ops, patterns=key[1], failures=failures)
        yield first


def _reason(result: Result) -> str:
    cause, kinds = cause_of(result), kinds_of(result)
    finding = next((f.message for f in result.findings if f.kind in kinds), str(result.status))
    words = f"{cause.message}: {finding}" if cause else finding
    return words.replace("\n", "; ")[:300] or str(result.status)


def _smallest(result: Result) -> tuple[int, str]:
    return result.elements or 0, result.id


def _one_or_all(values: Sequence[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else list(values)
