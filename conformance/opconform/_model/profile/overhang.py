"""How far past the end of a tensor a backend's kernels may reach."""

from dataclasses import dataclass

from opconform._model.profile.scope import Scope


@dataclass(frozen=True)
class Overhang:
    """Up to the next `multiple` of bytes from the start of the storage, and `extra` bytes more."""

    scope: Scope
    multiple: int = 1
    extra: int = 0

    def bytes_after(self, op_name: str, size: int) -> int:
        return -size % self.multiple + self.extra if self.scope.covers(op_name) else 0

    def __str__(self) -> str:
        text = f"of {self.extra} bytes"
        if self.multiple > 1:
            more = f" and {self.extra} more" if self.extra else ""
            text = f"to a multiple of {self.multiple} bytes{more}"
        return f"{text} in {self.scope}" if self.scope.ops else text
