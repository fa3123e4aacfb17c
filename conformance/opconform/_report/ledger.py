"""Decides whether a run is red, from its header and its results. Exit codes and reports ask here.

It keeps sums rather than results, so it takes no memory that grows with the run.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from opconform._model.probe_ids import PREFIX, locate
from opconform._model.result import EXECUTED, Result, Status
from opconform._model.wildcards import Wildcards
from opconform._report import text
from opconform._suite.support import is_undeclared


def id_key(case_id: str) -> int:
    """64 bits that stand for an id. They also pick its shard, so they must never change."""
    digest = hashlib.blake2b(case_id.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest)


def in_shard(case_id: str, shard: tuple[int, int]) -> bool:
    """`shard` is I of N, from 1."""
    index, count = shard
    return count == 1 or id_key(case_id) % count == index - 1


def checksum(keys_total: int) -> str:
    """The checksum of a set of ids, from the sum of their keys, so that order does not matter."""
    return f"{keys_total % 2**64:016x}"


def is_evidence(result: Result) -> bool:
    """Whether the kernel's results were judged. A refusal of an invalid call does not show that."""
    refusal = result.id.startswith(PREFIX) and locate(result.id)[1] == "invalid"
    return result.status in EXECUTED and not (refusal and result.status is Status.PASS)


class Doubts:
    """Finds the operators with inconclusive cases and no others that had results to judge.

    Their calls on empty tensors pass, which must not make the run green.
    """

    def __init__(self) -> None:
        self._doubted: set[str] = set()
        self._shown: set[str] = set()

    def add(self, op: str, conclusive: bool | None) -> None:
        if conclusive is not None:
            (self._shown if conclusive else self._doubted).add(op)

    @property
    def ops(self) -> list[str]:
        return sorted(self._doubted - self._shown)


def is_conclusive(result: Result) -> bool | None:
    """None unless the results of a derived operator were compared with their bound."""
    if result.status is Status.INCONCLUSIVE:
        return False
    return True if result.status in EXECUTED and result.call and result.call.open else None


@dataclass(frozen=True)
class Asked:
    """The operators and cases that the user named, and that a run must therefore execute.

    A shard or a rerun lists an operator only if it holds all of that operator's cases.

    Attributes:
        anything: At least one case must be executed. False for a shard that got no cases.
    """

    ops: Sequence[str] = ()
    ids: Sequence[str] = ()
    anything: bool = True

    @classmethod
    def of(cls, header: Mapping[str, Any]) -> Self:
        if asked := header.get("asked"):
            return cls(asked.get("ops", ()), asked.get("ids", ()), asked.get("anything", True))
        if header.get("cases") != header.get("suite_cases"):
            return cls()
        filters = header.get("filters", {})
        return cls(filters.get("op") or (), filters.get("case") or ())


@dataclass(frozen=True)
class Shortfall:
    """Why a run is red even if no case is. Only `names` holds text from outside."""

    summary: str
    names: str = ""

    def __str__(self) -> str:
        return f"{self.summary}: {self.names}" if self.names else self.summary


class Ledger:
    """Adds up a run's results, and checks them against what its header says is due."""

    def __init__(self, header: Mapping[str, Any], results: Iterable[Result] = ()) -> None:
        self._header = header
        self._asked = Asked.of(header)
        # A case that was picked by its id counts as executed once the backend is called, even if
        # it only shows a clean refusal, or no damage to memory.
        self._picked = bool(header.get("filters", {}).get("case") or header.get("rerun_of"))
        self._count = self._keys = self._red = self._undeclared = 0
        self._executed_ops: set[str] = set()
        self._waiting_ids = set(self._asked.ids)
        filters = header.get("filters", {})
        self._patterns = Wildcards(filters.get("pattern") or ())
        self._dtypes = set(filters.get("dtype") or ())
        self._dtypes_met: set[str | None] = set()
        self._executed_filters: set[str | None] = set()
        self._doubts = Doubts()
        for result in results:
            self.add(result)

    def add(self, result: Result) -> None:
        self._count += 1
        self._keys += id_key(result.id)
        self._red += result.red
        self._undeclared += is_undeclared(result)
        self._dtypes_met.add(result.dtype)
        self._doubts.add(result.op, is_conclusive(result))
        patterns = self._patterns.matching(result.id)
        # A pattern picks such cases if it spells out their group, or is a row's.
        picked = self._picked or any(
            result.file or locate(result.id)[1] in pattern.split("/") for pattern in patterns
        )
        if is_evidence(result) or result.status is Status.OK or (picked and result.called):
            self._executed_filters.update(patterns, [result.dtype])
            self._executed_ops.add(result.op)
            self._waiting_ids.discard(result.id)

    @property
    def red(self) -> bool:
        return bool(self._red or self.shortfalls)

    @property
    def due(self) -> int:
        return int(self._header.get("cases", self._count))

    @property
    def missing(self) -> int:
        return max(self.due - self._count, 0)

    @property
    def balanced(self) -> bool:
        """Whether the results are those of just the cases that were due."""
        found = checksum(self._keys)
        return self._count == self.due and self._header.get("ids", found) == found

    @property
    def executed(self) -> bool:
        return bool(self._executed_ops)

    @property
    def unexecuted(self) -> Asked:
        """What was asked for and has not been executed."""
        ops = [op for op in self._asked.ops if op not in self._executed_ops]
        return Asked(ops, sorted(self._waiting_ids), self._asked.anything and not self.executed)

    @property
    def shortfalls(self) -> list[Shortfall]:
        if self.missing:
            lacking = f"{self.missing:,} of {self.due:,} cases have no result"
            return [Shortfall(f"The run is incomplete: {lacking}")]
        found, unexecuted = [], self.unexecuted
        if not self.balanced:
            found.append(Shortfall("Some results are not those of the cases that were due"))
        if self._header.get("mixed_builds"):
            found.append(Shortfall("The shards are from different builds"))
        if unexecuted.anything:
            found.append(Shortfall("No case was executed"))
        idle = {"An operator": unexecuted.ops, "A case": unexecuted.ids}
        if self._header.get("cases") == self._header.get("suite_cases"):  # no shard, and no rerun
            if doubted := text.one_line(", ".join(self._doubts.ops)):
                found.append(Shortfall("An operator's results were all inconclusive", doubted))
            # The selection has noted any dtype that has no case at all.
            asked = {"A pattern": self._patterns.texts, "A dtype": self._dtypes & self._dtypes_met}
            for what, filters in asked.items():
                idle[what] = sorted(name for name in filters if name not in self._executed_filters)
        for what, names in idle.items():
            if names:
                summary = f"{what} that was asked for was never executed"
                found.append(Shortfall(summary, text.one_line(", ".join(names))))
        return found

    def conclude(self, note: Callable[[str], None]) -> int:
        """Note each reason to fail that no single result shows, and return the exit code."""
        if self._undeclared and self._header.get("require_supported"):
            some = f"{self._undeclared:,} of {self._count:,} results"
            note(f"{some} are unsupported and not declared, so the run fails")
        for shortfall in map(str, self.shortfalls):
            note(f"{shortfall[0].lower()}{shortfall[1:]}, so the run fails")
        return int(self.red)
