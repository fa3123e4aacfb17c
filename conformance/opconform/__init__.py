"""The harness: reads cases, runs them on a backend and judges the results. See `opconform -h`.

`verify` judges a kernel from Python, against a bundled operator or one that `reference` makes of a
plain function. The other names are what a backend in another distribution needs. It registers its
class in the entry point group `opconform.backends`.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opconform._backends.base import Ability, Backend, Invocation, Rejected, Unsupported
    from opconform._memory.buffers import Buffer
    from opconform._verify.call import verify
    from opconform._verify.report import FailedCase, Report
    from opref.derived import as_returned, may_round, reference, register_rule

__all__ = [
    "Ability",
    "Backend",
    "Buffer",
    "FailedCase",
    "Invocation",
    "Rejected",
    "Report",
    "Unsupported",
    "as_returned",
    "may_round",
    "reference",
    "register_rule",
    "verify",
]

_HOMES = {
    **dict.fromkeys(__all__, "opconform._backends.base"),
    **dict.fromkeys(("FailedCase", "Report"), "opconform._verify.report"),
    **dict.fromkeys(("as_returned", "may_round", "reference", "register_rule"), "opref.derived"),
    "verify": "opconform._verify.call",
}


def __getattr__(name: str) -> object:
    # On demand, so that importing the package does not import numpy.
    if name not in _HOMES:
        raise AttributeError(f"module 'opconform' has no attribute {name!r}")
    return getattr(_importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
