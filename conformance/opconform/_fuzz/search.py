"""Hypothesis as a source of cases and as a shrinker.

It asks for one verdict at a time, which would leave all workers but one idle. So a round is first
drawn whole, with no verdicts. To shrink a failure, its round is drawn again from the same seed.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from opconform._model.case import Case


class StopSearch(BaseException):
    """Ends a search at once. Hypothesis would take an `Exception` for a failure to shrink."""


class _Fails(Exception):
    pass


@dataclass(frozen=True)
class Round:
    """So many cases from a strategy. The same seed draws the same ones again."""

    strategy: SearchStrategy[Case | None]
    seed: str
    size: int

    def cases(self) -> list[Case]:
        found: dict[str, Case] = {}
        self._explore(lambda case: found.update({case.id: case}), Phase.generate)
        return list(found.values())

    def shrink(self, fails: Callable[[Case], bool]) -> None:
        """Call `fails` on the round's cases, then on simpler ones, until it raises `StopSearch`."""

        def test(case: Case) -> None:
            if fails(case):
                raise _Fails

        with contextlib.suppress(_Fails, StopSearch, Flaky):
            self._explore(test, Phase.generate, Phase.shrink)

    def _explore(self, test: Callable[[Case], None], *phases: Phase) -> None:
        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=self.size,
            phases=phases,
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        @hypothesis.given(self.strategy)
        def explore(case: Case | None) -> None:
            if case:
                test(case)

        explore()


@contextlib.contextmanager
def leaving_no_files() -> Iterator[None]:
    """Hypothesis keeps caches in the working directory even with no database."""
    with tempfile.TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
