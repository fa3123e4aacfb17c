"""Drafts what a backend lacks, from the calls that it declined or cleanly refused."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from opconform._expectations.call_features import Layouts
from opconform._expectations.drafting.failures import OperatorResults
from opconform._expectations.drafting.toml_text import one_or_all
from opconform._expectations.known import kinds_of
from opconform._model.profile.patterns import literal
from opconform._model.result import FAULTS, Result, Status
from opconform._model.survey import survey_of
from opconform._suite.support import is_undeclared

# One or two refusals are as likely a defect as a limit.
_FEWEST_REFUSALS = 3
_MOST_NAMED = 8
_SIZES = re.compile(r"\S+:\d+(?=: )|[(\[][-\d, ]*[)\]]|\b\d+\b")
_BY_PROFILE = re.compile("^the profile has |, as its profile says$")
LAYOUTS = [
    Layouts((name,), side)
    for name in ("non-contiguous", "transposed", "step", "negative-stride", "broadcast", "offset")
    for side in ("inputs", "outputs")
] + [Layouts(("in-place",))]

# The keys of an entry, but for `op`.
_Keys = tuple[tuple[str, str], ...]


def declare(ops: Sequence[OperatorResults], profile: dict[str, Any]) -> None:
    """Add to the profile, and take the refusals that it now declares out of the failures."""
    lacking: dict[_Keys, list[str]] = defaultdict(list)
    refusing_empty = []
    running = [op.name for op in ops if op.executed]
    for op in ops:
        declined = [r for r in op.results if _is_declined(r) or _is_refusal(r)]
        taken = [r for r in op.executed if not _is_refusal(r)]
        left = declined
        for keys, needs in _limits(declined) if taken else ():
            hit = list(filter(needs, left))
            enough = len(hit) >= _FEWEST_REFUSALS or any(map(is_undeclared, hit))
            if enough and not any(map(needs, taken)):
                lacking[keys].append(op.name)
                left = [result for result in left if not needs(result)]
        if taken and any(map(_is_empty, left)):
            refusing_empty.append(op.name)
            left = [result for result in left if not _is_empty(result)]
        for keys in dict.fromkeys(_by_words(r) for r in left if is_undeclared(r)):
            lacking[keys].append(op.name)
        gone = set(map(id, declined)) - set(map(id, left))
        op.failures[:] = [each for each in op.failures if id(each.result) not in gone]
        op.results[:] = [result for result in op.results if id(result) not in gone]
    entries = _merged([_entry(keys, names, running) for keys, names in lacking.items()])
    profile["lacks"] = [*profile.get("lacks", ()), *entries]
    if refusing_empty and (earlier := profile.get("refuses_empty") or []) is not True:
        names = sorted({*refusing_empty, *([earlier] if isinstance(earlier, str) else earlier)})
        profile["refuses_empty"] = (names == running and len(names) > 1) or names


def message_pattern(message: str) -> str:
    """Its first line, with a star for each size and each place in a source file."""
    line, more, _ = message.partition("\n")
    return _SIZES.sub("*", literal(line)) + ("*" if more else "")


def _is_declined(result: Result) -> bool:
    """In the results of 0.1.0, only the words tell that the profile declared it."""
    return is_undeclared(result) and not any(_BY_PROFILE.search(f.message) for f in result.findings)


def _is_refusal(result: Result) -> bool:
    failed = result.status in FAULTS or result.status is Status.XFAIL
    return failed and result.call is not None and kinds_of(result) == {"rejected"}


def _is_empty(result: Result) -> bool:
    return bool((survey := survey_of(result)) and survey.empty)


def _limits(declined: Sequence[Result]) -> Iterator[tuple[_Keys, Callable[[Result], bool]]]:
    """What the backend might lack, with the test of whether a case needs it."""
    dtypes = [dtype for result in declined if result.call for dtype in result.call.dtypes if dtype]
    for dtype in sorted(set(dtypes), key=lambda name: (-dtypes.count(name), name)):
        yield (("dtype", dtype),), partial(_has_dtype, dtype)
    for layout in LAYOUTS:
        side = (("tensors", layout.side),) if layout.side else ()
        yield (("layout", layout.names[0]), *side), layout.found_in


def _has_dtype(dtype: str, result: Result) -> bool:
    return result.call is not None and dtype in result.call.dtypes


def _by_words(result: Result) -> _Keys:
    """Such a case is still run, so it is judged as soon as the backend takes it."""
    message = next((f.message for f in result.findings if f.kind == "unsupported"), "")
    pattern = message_pattern(message.removeprefix(f"{result.file}:{result.line}: "))
    pattern = re.sub(rf"\b{re.escape(result.op)}\b", "*", pattern)
    return (("message", pattern) if pattern.strip("* ") else ("cases", literal(result.id)),)


def _entry(keys: _Keys, ops: Sequence[str], running: Sequence[str]) -> dict[str, Any]:
    everywhere = len(ops) > 1 and set(running) <= set(ops)
    # A backend of a few kernels lacks most of the catalogue, and says so in the same words.
    absent = keys[0][0] == "message" and len(ops) > _MOST_NAMED
    return dict(keys) if everywhere or absent else {"op": one_or_all(ops), **dict(keys)}


def _merged(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Entries that differ in one key only become one, with a list for that key."""
    for key in ("tensors", "layout", "dtype", "message", "cases"):
        alike: dict[object, list[dict[str, Any]]] = defaultdict(list)
        for entry in entries:
            alike[repr(entry | {key: None}) if key in entry else id(entry)].append(entry)
        entries = [
            same[0] | {key: [each[key] for each in same]} if len(same) > 1 else same[0]
            for same in alike.values()
        ]
    both = ["inputs", "outputs"]
    return [{key: x for key, x in entry.items() if x != both} for entry in entries]
