"""Runs a plain function on traced arrays, and gives the estimates of its results."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opref._propagation.enclosure import given
from opref._propagation.estimates import estimate_of
from opref._propagation.numpy_front import TracedArray, intercepting_creation, traced
from opref._propagation.returned import check_claims
from opref._propagation.rules.movement import leaves
from opref._propagation.trace import Promise, Trace, Untraceable, tracing
from opref.bounds import Estimate
from opref.dtypes import DTYPES, Array, is_float
from opref.spec import Attrs

_MOST_RUNS = 8  # of one call, to follow the branches that are too close to call
_LIBRARIES = frozenset({"opref", "opconform", "numpy", "scipy", "ml_dtypes", "torch", "contextlib"})


@dataclass(frozen=True)
class TracedRun:
    """`inputs` are as the function left them."""

    trace: Trace
    inputs: Sequence[TracedArray | None]
    results: Sequence[TracedArray]

    @np.errstate(all="ignore")
    def estimates(self, dtypes: Sequence[str]) -> list[Estimate]:
        with tracing(self.trace):
            return [estimate_of(x.read(), t) for x, t in zip(self.results, dtypes, strict=True)]


@dataclass(frozen=True)
class Formula:
    """A plain function of numpy arrays or of PyTorch tensors, and its kernels' precision."""

    function: Callable[..., Any]
    arrays: str = "numpy"
    promise: Promise = field(default_factory=Promise)

    def run(
        self,
        inputs: Sequence[Array | None],
        dtypes: Sequence[str | None],
        attrs: Attrs,
        **record: Any,
    ) -> TracedRun:
        """Floats may be given as float64, since `dtypes` says what they are to the function.

        A function that returns nothing has the inputs that it writes to as its results.
        """
        floats = [dtype for dtype in dtypes if dtype and is_float(dtype)]
        own = next((dtype for dtype in floats if DTYPES[dtype].bits >= 16), "float32")
        trace = replace(Trace.of(self.promise, own), **record)
        arrays = [
            None if x is None else TracedArray.of(given(np.asarray(x)), dtype)
            for x, dtype in zip(inputs, dtypes, strict=True)
        ]
        try:
            with tracing(trace), np.errstate(all="ignore"):
                returned = self._call(arrays, attrs)
                if isinstance(returned, dict):
                    raise Untraceable("a reference returns its results as a tuple, not as a dict")
                results = [traced(x) for x in leaves(returned) if x is not None]
                written = [x for x in arrays if x is not None and x.storage.version]
                check_claims(trace, results or written)
        except Untraceable as error:
            raise Untraceable(f"{place_of(error, self.function)}{error}") from None
        return TracedRun(trace, arrays, results or written)

    def estimates(
        self,
        inputs: Sequence[Array | None],
        dtypes: Sequence[str | None],
        attrs: Attrs,
        output_dtypes: Sequence[str],
        observed: Sequence[Array] | None = None,
    ) -> list[Estimate]:
        """Of every way through the function that a right kernel may take."""
        ways: list[list[Estimate]] = []
        waiting: list[list[bool]] = [[]]
        while waiting and len(ways) < _MOST_RUNS:
            answers = waiting.pop()
            run = self.run(
                inputs,
                dtypes,
                attrs,
                answers=answers,
                output_dtypes=output_dtypes,
                observed=observed,
            )
            if len(run.results) != len(output_dtypes):
                counts = f"{len(run.results)} results, where {len(output_dtypes)} are expected"
                raise ValueError(f"{place_of(None, self.function)}the function gives {counts}")
            ways.append(run.estimates(output_dtypes))
            asked = run.trace.asked
            waiting += [[*asked[:i], not asked[i]] for i in range(len(answers), len(asked))]
        if waiting:
            return [replace(first, unspecified=True) for first in ways[0]]
        return [_any_of(*each) for each in zip(*ways, strict=True)]

    def _call(self, arrays: Sequence[TracedArray | None], attrs: Attrs) -> Any:
        if self.arrays == "torch":
            from opref._propagation import torch_front  # PyTorch is optional, and slow to import

            return torch_front.call(self.function, arrays, attrs)
        code = _code_of(self.function)
        with intercepting_creation(code.co_filename if code else ""):
            return self.function(*arrays, **attrs)


def _any_of(first: Estimate, *others: Estimate) -> Estimate:
    if any(other.value.shape != first.value.shape for other in others):
        return replace(first, unspecified=True)
    return replace(first, others=others) if others else first


def place_of(error: Exception | None, function: Callable[..., Any]) -> str:
    """The last line of the user's that an error passed through, to begin a message with."""
    steps = traceback.walk_tb(error.__traceback__) if error else ()
    home = _code_of(function)
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in steps
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES
    ]
    if home and not places:
        places = [(home.co_filename, home.co_firstlineno)]
    return "{}:{}: ".format(*places[-1]) if places else ""


def _code_of(function: Callable[..., Any]) -> Any:
    inner = inspect.unwrap(function)
    return getattr(getattr(inner, "func", inner), "__code__", None)
