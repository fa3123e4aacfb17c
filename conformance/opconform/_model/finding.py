"""One thing that was seen in a case."""

from dataclasses import dataclass, field
from typing import Any

# In the detail of a warning that only says which of an operator's kernels failed.
KERNEL = "kernel"


@dataclass(frozen=True)
class Finding:
    """A fault, a cause or a warning, in words.

    `kind` is a short fixed word for scripts; `detail` holds plain JSON values.
    """

    kind: str
    message: str
    detail: dict[str, Any] = field(default_factory=dict)
