"""A few small calls that are made before the run, to find what would spoil every case."""

import itertools
from collections.abc import Sequence

from opconform._checks.declaration import reference_fault
from opconform._data import choose
from opconform._model.case import Case
from opconform._probes import plain_probes
from opconform._suite.sieve import Sieve
from opref import Operator
from opref.derived import Untraceable

_MOST_SIGNATURES = 4


def plain_calls(op: Operator, dtypes: Sequence[str]) -> list[Case]:
    """One for each of the first few signatures that `dtypes` selects."""
    sieve = Sieve(dtypes=dtypes)
    firsts = (case for _, cases in plain_probes(op) for case in cases[:1])
    selected = (case for case in firsts if sieve.admits_dtypes(case, op))
    return list(itertools.islice(selected, _MOST_SIGNATURES))


def try_reference(case: Case, op: Operator, seed: int) -> None:
    """Raise here, once, what the reference would raise in a worker for each case like this one."""
    __tracebackhide__ = True
    try:
        _ = choose(case, op, seed).estimates
    except Untraceable as error:
        raise error.with_traceback(None) from None  # its message has the line that matters
    except Exception as error:
        if fault := reference_fault(error, op, case):
            raise ValueError(fault) from error
