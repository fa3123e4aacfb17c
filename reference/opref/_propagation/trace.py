"""One run of a reference: the precision that it assumes, and what it is seen to do."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Self

from opref.bounds._precision import Precision, precision
from opref.dtypes import DTYPES, Array

# Each rounding of the formula counts twice, since a kernel that factors it otherwise has more.
SLACK = 2.0
OWN = "own"  # in a declared precision: the tensors' dtype
# Both keep ten fraction bits of a float32, and may cut the others off.
SHORT_PRODUCTS = {
    name: replace(Precision.of("float32"), dtype=name, u=2.0**-10, tiny=2.0**-136)
    for name in ("tf32", "hf32")
}


def precision_named(name: str) -> Precision:
    return SHORT_PRODUCTS.get(name) or Precision.of(name)


class Untraceable(ValueError):
    """The reference does something that no bound can be derived through."""


@dataclass(frozen=True)
class Promise:
    """The precision that a reference declares for its kernels. None means the usual.

    Attributes:
        compute: The type of elementwise arithmetic.
        accumulate: The type in which sums and contractions add.
        products: The type that a contraction's factors are rounded to.
    """

    compute: str | None = None
    accumulate: str | None = None
    products: str | None = None


@dataclass
class Trace:
    """The precisions in force, and a record of the run.

    Attributes:
        dtype: The tensors' own.
        keeps_nan: A kernel skips no masked term, so a NaN of the formula is required of it.
        answers: What the first branches that are too close to call are to do. Past those, they
            follow the float64 value.
        asked: The answer that each such branch got.
        lost: A decision was too close to call and could not be followed, so all results are open.
        steps: How many operations there were, which grows with a Python loop.
        folds: How many terms each reduction had.
        rounds_to_integers: It has a step such as `rint`, whose ties are worth probing.
        exponential: It applies exp, or a function that kernels build from it.
        underflowed: Such a function gave 0 for a finite argument, as even float64 underflows.
        reads_integers: An integer array became a Python number, as a length or an offset does.
        output_dtypes: Those of the call's outputs, if they are known.
        observed: The outputs of the kernel that is being judged.
        joint: A step starts from one of those.
        returned: What a user's reference says that some of its results are, by their places. None
            where those are not the call's outputs, as in a backward pass.
        comparisons: If a list is given, each array that was compared with a number, and the number.
    """

    compute: Precision
    accumulate: Precision
    products: Precision | None = None
    dtype: str = "float32"
    keeps_nan: bool = False
    answers: Sequence[bool] = ()
    asked: list[bool] = field(default_factory=list)
    lost: bool = False
    steps: int = 0
    folds: list[int] = field(default_factory=list)
    rounds_to_integers: bool = False
    exponential: bool = False
    underflowed: bool = False
    reads_integers: bool = False
    output_dtypes: Sequence[str] = ()
    observed: Sequence[Array] | None = None
    joint: bool = False
    returned: list[tuple[int, Array, Array]] | None = field(default_factory=list)
    comparisons: list[tuple[Array, float]] | None = None

    @classmethod
    def of(cls, promise: Promise, dtype: str) -> Self:
        """For tensors of `dtype`. A backend's profile may have narrowed `precision()`."""
        profiled = precision()
        usual = "float64" if dtype == "float64" else "float32"

        def named(name: str | None) -> Precision:
            if name == OWN:  # nobody computes in eight bits
                name = dtype if DTYPES[dtype].bits >= 16 else None
            found = precision_named(name or usual)
            return replace(found, tiny=found.normal) if profiled.flushes else found

        compute, accumulate = named(promise.compute), named(promise.accumulate)
        if DTYPES[profiled.dtype].bits < 32:
            if profiled.u > compute.u:
                compute = named(profiled.dtype)
            if profiled.adding == 1 and profiled.u > accumulate.u:
                accumulate = named(profiled.dtype)
        products = named(promise.products) if promise.products else None
        return cls(compute, accumulate, products, dtype)

    @property
    def rounding(self) -> float:
        """The relative error that one arithmetic operation is charged."""
        return SLACK * self.compute.u

    @property
    def modest(self) -> float:
        """Factors up to this size cannot overflow, or make an underflow matter."""
        return 2.0**12 if self.compute.tiny < 1e-30 else 1.0

    def branch(self, nominal: bool) -> bool:
        """Decide a Python branch that a right kernel may take either way."""
        turn = len(self.asked)
        self.asked.append(self.answers[turn] if turn < len(self.answers) else nominal)
        return self.asked[-1]


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


def is_tracing() -> bool:
    return _active.get() is not None


def current() -> Trace:
    """A reference may cache an array that it made, and use it when nothing is being traced."""
    return _active.get() or Trace.of(Promise(), "float32")


def untraced() -> contextlib.AbstractContextManager[None]:
    """For calling a user's function on ordinary arrays while a reference runs."""
    return tracing(None)


@contextlib.contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    token = _active.set(trace)
    try:
        yield
    finally:
        _active.reset(token)
