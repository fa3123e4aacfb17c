"""The operators and dtypes that an entry is about."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """No operators, or no dtypes, means all. A call's dtype is that of its first input."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()

    def covers(self, op: str, dtype: str | None = None) -> bool:
        if self.ops and op not in self.ops:
            return False
        return not self.dtypes or dtype is None or dtype in self.dtypes

    def __str__(self) -> str:
        named = ", ".join(self.ops) if len(self.ops) < 4 else f"{len(self.ops)} operators"
        return f"{named} in {', '.join(self.dtypes)}" if self.dtypes else named
