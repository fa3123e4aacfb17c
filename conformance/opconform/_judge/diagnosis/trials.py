"""Runs a failing case at other sizes, on one kind of data."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.dimensions import Dimensions, Sizes, changed
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.severity import gravest
from opconform._model.tensor import Source

# In multiples of the allowed error. One size may bring out a smaller error by chance.
_CLEAR_EXCESS = 8
_SHORT = (3, 4, 8, 16)  # the first of these that is valid stands in for a length that is no matter
_UNUSED_SIZES = 300


@dataclass(frozen=True)
class Trials:
    """`data` has the sources of the inputs, and `salt` makes them draw other values."""

    context: FailureContext
    dimensions: Dimensions
    data: Mapping[int, Source]
    salt: str = ""

    def redrawn(self) -> Self:
        return replace(self, salt=self.salt + "/again")

    def case(self, sizes: Sizes) -> Case | None:
        case = self.dimensions.case(sizes, self.data)
        return case and replace(case, id=case.id + self.salt)

    def about(self, sizes: Sizes) -> FailureContext | None:
        return self.context.about(self.case(sizes))

    def passes(self, sizes: Sizes) -> bool:
        return self.context.is_right(self._run(sizes))

    def fails(self, sizes: Sizes) -> bool:
        return self.context.is_wrong(self._run(sizes))

    def clearly_fails(self, sizes: Sizes) -> bool:
        evidence = self._run(sizes)
        finding = gravest(evidence.findings) if evidence else None
        if finding is None or finding.kind == "bias" or not self.context.is_wrong(evidence):
            return False
        # In an integer, which has no ULP, an error of 1 is as clear as any.
        is_integer = finding.detail.get("max_ulp") is None
        return is_integer or finding.detail.get("excess", math.inf) >= _CLEAR_EXCESS

    def shrunk(self) -> tuple[Sizes, list[int]]:
        """Small sizes that still fail, and the dimensions that must stay long, longest first."""
        sizes, needed = self.dimensions.sizes, []
        for dimension in sorted(range(len(sizes)), key=lambda d: -sizes[d]):
            shorter = (changed(sizes, dimension, n) for n in _SHORT if n < sizes[dimension])
            if short := next((each for each in shorter if self.case(each)), None):
                if self.clearly_fails(short):
                    sizes = short
                else:
                    needed.append(dimension)
        return sizes, needed

    @property
    def unused_sizes(self) -> Sizes:
        """Sizes that an earlier call is unlikely to have had, so that no cache knows them."""
        name = f"{self.context.case.id}{self.salt}".encode(errors="replace")
        *others, _ = (min(n, _SHORT[0]) for n in self.dimensions.sizes)
        return *others, 2 * (_UNUSED_SIZES + zlib.crc32(name) % _UNUSED_SIZES)

    def _run(self, sizes: Sizes) -> Evidence | None:
        return self.context.attempt(case) if (case := self.case(sizes)) else None
