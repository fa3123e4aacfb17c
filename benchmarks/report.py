"""Stores the figures of bench.py, prints them, and publishes them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import TypeAlias, TypeVar

import published

CATALOGUE_GOAL = 1.3
MOST_SHORTFALLS = 3  # that a group names

Key: TypeAlias = tuple[str, str, str, int]
T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    op: str
    label: str
    dtype: str
    power: int
    native: float  # seconds
    peer: float | None
    copy_share: float  # the rate at which the operands move, over that of a plain copy
    group: str | None
    goal: float | None
    machine: str
    share_goal: float | None = None

    @property
    def key(self) -> Key:
        return self.op, self.label, self.dtype, self.power

    @property
    def name(self) -> str:
        return f"`{self.op}`" + (f", {self.label}" if self.label else "")

    @property
    def speedup(self) -> float:
        """As printed, so that a verdict never contradicts its figure. 0 without a peer."""
        return round((self.peer or 0) / self.native, 2)

    @property
    def missed(self) -> bool:
        slow = self.peer is not None and self.speedup < (self.goal or 0)
        return slow or round(self.copy_share, 2) < (self.share_goal or 0)

    @property
    def size(self) -> str:
        return "model" if self.power == published.MODEL_SIZE else f"2^{self.power}"

    @property
    def wanted(self) -> str:
        return f"{self.goal:g}x" + (f", {self.share_goal:.0%} of copy" if self.share_goal else "")

    @property
    def reached(self) -> str:
        share = f", {self.copy_share:.0%} of copy" if self.share_goal else ""
        return f"{self.speedup:.2f}x{share}"


def save(figure: Figure, path: Path) -> None:
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(asdict(figure)), file=file)


def load(path: Path) -> dict[Key, Figure]:
    """A row that was timed again replaces its earlier figure."""
    figures = {}
    for number, text in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            figure = Figure(**json.loads(text))
        except (ValueError, TypeError):
            raise ValueError(f"{path}:{number}: not a figure that bench.py saved") from None
        figures[figure.key] = figure
    return figures


def line(f: Figure) -> str:
    peer = f"{f.peer * 1e3:9.4f} ms {f.speedup:6.2f}x" if f.peer else "no peer".rjust(20)
    verdict = f"{f.wanted} {'MISSED' if f.missed else 'holds'}" if f.goal and f.peer else ""
    return (
        f"{f.name.replace('`', ''):34} {f.dtype:8} {f.size:5} {f.native * 1e3:9.4f} ms  "
        f"PyTorch {peer}  {f.copy_share:4.0%} of copy  {verdict}"
    ).rstrip()


def _grouped(figures: Iterable[Figure], key: Callable[[Figure], T]) -> dict[T, list[Figure]]:
    groups: dict[T, list[Figure]] = {}
    for figure in figures:
        groups.setdefault(key(figure), []).append(figure)
    return groups


def _cells(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _goals(paired: Sequence[Figure]) -> Iterator[str]:
    yield _cells("Rows", "Elements", "Goal", "Holds in", "Least", "Geometric mean", "Shortfalls")
    yield "|---|---|--:|--:|--:|--:|---|"
    for power, sized in sorted(_grouped(paired, lambda f: f.power).items(), reverse=True):
        if plain := [f.speedup for f in sized if not f.label]:
            mean = geometric_mean(plain)
            yield _cells(
                "The catalogue, as a mean", f"2^{power}", f"{CATALOGUE_GOAL}x",
                f"mean of {len(plain)}", f"{min(plain):.2f}x", f"{mean:.2f}x",
                "none" if mean >= CATALOGUE_GOAL else "missed",
            )  # fmt: skip
        for group, rows in sorted(_grouped(sized, lambda f: f.group or "").items()):
            if not group:
                continue
            speedups = [f.speedup for f in rows]
            missed = sorted((f for f in rows if f.missed), key=lambda f: f.speedup)
            yield _cells(
                group, rows[0].size, rows[0].wanted,
                f"{len(rows) - len(missed)} of {len(rows)}", f"{min(speedups):.2f}x",
                f"{geometric_mean(speedups):.2f}x",
                _shortfalls(missed),
            )  # fmt: skip


def _shortfalls(missed: Sequence[Figure]) -> str:
    named = [f"{f.name} {f.dtype} {f.reached}" for f in missed[:MOST_SHORTFALLS]]
    if more := len(missed) - len(named):
        named.append(f"and {more} more")
    return "; ".join(named) or "none"


def summary(figures: Sequence[Figure]) -> str:
    paired = [f for f in figures if f.peer]
    lines = [*sorted({f.machine for f in figures}), "", *_goals(paired)]
    if alone := sorted({f.op for f in figures} - {f.op for f in paired}):
        names = ", ".join(f"`{op}`" for op in alone)
        lines += [
            "",
            f"PyTorch has no single function for these, so they are timed alone: {names}.",
        ]
    return "\n".join(lines)


def publish(figures: Sequence[Figure], path: Path) -> None:
    """Writes the file from which the site makes its tables, with no more digits than they show."""
    timings = [
        published.Timing(
            *f.key,
            milliseconds=float(f"{f.native * 1e3:.3g}"),
            speedup=f.speedup if f.peer else None,
            share_of_copy=round(f.copy_share, 2),
        )
        for f in figures
    ]
    published.write(timings, " ".join(sorted({f.machine for f in figures})), path)
    goals = "".join(f"{line}\n" for line in _goals([f for f in figures if f.peer]))
    published.goals_file(path).write_text(goals, encoding="utf-8")
