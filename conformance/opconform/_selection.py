"""Which cases a command works on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opconform._bundled import bundled
from opconform._case import Case
from opconform._cases import read_cases
from opconform._errors import UsageError, hint
from opconform._result import Result, Status
from opref import Operator


@dataclass(frozen=True)
class Selection:
    """With no `paths`, the bundled cases."""

    paths: Sequence[Path] = ()
    ops: Sequence[str] = ()
    ids: Sequence[str] = ()
    soc: str | None = None

    def items(
        self, operators: Mapping[str, Operator], note: Callable[[str], None]
    ) -> Iterator[Case | Result]:
        """Cases, and results for the rows that cannot become one."""
        for path in self.paths:
            if not path.exists():
                raise UsageError(f"{path}: no such file or folder")
        for name in self.ops:
            if name not in operators:
                raise UsageError(f"--op {name}: no such operator{hint(name, operators)}")
        paths = self.paths or [bundled("csv_cases")]
        missing = set(self.ids)
        for item in read_cases(paths, operators, soc=self.soc, note=note, only=self.ids):
            # A row too broken to name its operator may be one of those asked for.
            nameless = isinstance(item, Result) and item.status is Status.INVALID and not item.op
            if not self.ops or item.op in self.ops or nameless:
                missing.discard(item.id)
                yield item
        if missing:
            known = (item.id for item in read_cases(paths, operators, note=lambda _: None))
            raise UsageError(f"--case {min(missing)}: no such case{hint(min(missing), known)}")
