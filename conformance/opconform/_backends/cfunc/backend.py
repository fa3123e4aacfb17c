"""The backend itself: which functions each operator has, and the choice among them."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from opconform._backends.base import (
    Ability,
    BindsOperators,
    Invocation,
    ManyKernels,
    OmitsOutputs,
    Unsupported,
)
from opconform._backends.cfunc import convention
from opconform._backends.cfunc.arguments import CFunction
from opconform._backends.cfunc.binding import CBinding
from opconform._backends.cfunc.geometry import CGeometry, OtherDtypes, by_name
from opconform._backends.cfunc.library import PlainLibrary, locate
from opconform._backends.cfunc.prototypes import CPrototype
from opconform._backends.stopwatch import Stopwatch, seconds_of
from opconform._mappings.names import contracts_named
from opconform._model.case import Case
from opconform._model.errors import UsageError, hint
from opref import Operator

T = TypeVar("T")


class CFunctionsBackend(BindsOperators, ManyKernels, OmitsOutputs):
    abilities = Ability.HOST_MEMORY
    timed_part = "the C function and one call through ctypes; with values, the loop over them"

    def __init__(self, argument: str) -> None:
        name, self._path, bindings = locate(argument)
        self._library = PlainLibrary(name)
        self._stated: dict[str, list[CPrototype]] = defaultdict(list)
        for each in bindings.prototypes:
            self._check_symbol(each)
            op = each.op.text if each.op else convention.operator_named_by(each.symbol)
            self._stated[op].append(each)
        self._bound = {each.symbol for each in bindings.prototypes}
        self._functions: dict[str, list[CFunction]] = {}
        self._assumed: list[str] = []
        # While `each_kernel` runs: the function whose turn it is, and why the others declined.
        self._chosen: CFunction | None = None
        self._reasons: list[Unsupported] = []

    def _check_symbol(self, prototype: CPrototype) -> None:
        symbol, token, library = prototype.symbol, prototype.result.token, self._library
        if (address := library.address(symbol)) is None:
            advice = 'it must not be static or hidden, and in C++ it needs extern "C"'
            raise token.error(f"{library.name} exports no {symbol}: {advice}")
        if other := library.borrowed_from(address):
            raise token.error(f"{symbol} is in {other}, which {library.name} only links against")

    def bind(self, operators: Mapping[str, Operator], others: Collection[str]) -> None:
        for name, (first, *_) in self._stated.items():
            if name not in operators and name not in others:
                raise _unknown_operator(name, first, operators)
        functions = [self._functions_of(op) for op in operators.values()]
        if not (any(functions) or self._stated):
            drafts = (
                x for op in operators.values() for x in convention.likely_lines(op, self._library)
            )
            line = next(drafts, "relu: void my_relu(const float *x, float *y, size_t n)")
            raise UsageError(
                f"no function of {self._library.name} is bound: write {self._path}, with a line "
                f"for each, such as\n  {line}"
            )

    def _functions_of(self, op: Operator) -> list[CFunction]:
        if op.name not in self._functions:
            assumed = list(convention.assumed(op, self._library, self._bound))
            self._assumed += [each.symbol for each in assumed]
            self._functions[op.name] = [
                CFunction(CBinding(each, op), self._library.address(each.symbol) or 0)
                for each in (*self._stated.get(op.name, ()), *assumed)
            ]
        return self._functions[op.name]

    def describe(self) -> str:
        parts = [f"bound by {self._path}"] if self._stated else []
        if self._assumed:
            names = ", ".join(self._assumed[:3]) + (", ..." if self._assumed[3:] else "")
            parts.append(f"taking {names} for void f(inputs, output, size_t n)")
        return "; ".join(parts)

    def lacks(self, op: Operator) -> str | None:
        if self._functions_of(op):
            return None
        if line := next(convention.likely_lines(op, self._library, self._bound), None):
            return f"{op.name} needs a line in {self._path}, perhaps this: {line}"
        return f"{self._path} binds no function to {op.name}"

    def each_kernel(self, op: Operator) -> Iterator[str]:
        functions = self._functions_of(op)
        try:
            for self._chosen in functions if len(functions) > 1 else ():
                yield self._chosen.binding.symbol
        finally:
            self._chosen, self._reasons = None, []

    def omitted_outputs(self, case: Case, op: Operator) -> Collection[str]:
        tensors = by_name(case.inputs, case.outputs)
        bindings = (function.binding for function in self._functions_of(op))
        given = [
            each.outputs
            for each in bindings
            if all(x.dtype == dtype for name, dtype in each.dtypes.items() for x in tensors[name])
        ]
        return {part.name for part in op.outputs}.difference(*given) if given else ()

    def admit(self, case: Case) -> None:
        functions = self._functions.get(case.op)
        if functions and not (case.conditions.refusal or functions[0].binding.op.data_dependent):
            tensors = by_name(case.inputs, case.outputs)
            self._first(functions, lambda function: CGeometry(function.binding, tensors))

    def run(self, call: Invocation) -> None:
        fill, work = self._prepared(call)
        fill()
        work()

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        fill, work = self._prepared(call)

        def one_call() -> float:
            fill()
            return seconds_of(work)

        yield one_call

    def _prepared(self, call: Invocation) -> tuple[Callable[[], None], Callable[[], None]]:
        if reason := self.lacks(call.op):
            raise Unsupported(reason)
        return self._first(self._functions_of(call.op), lambda function: function.prepared(call))

    def _first(self, functions: list[CFunction], attempt: Callable[[CFunction], T]) -> T:
        """What the first function that can make the call gives, or else the most telling reason."""
        reasons = self._reasons if self._chosen else []
        for function in [self._chosen] if self._chosen else functions:
            try:
                return attempt(function)
            except Unsupported as reason:
                reasons.append(reason.with_traceback(None))
        raise min(reversed(reasons), key=lambda reason: isinstance(reason, OtherDtypes))


def _unknown_operator(name: str, first: CPrototype, known: Collection[str]) -> UsageError:
    others = contracts_named(name, known)
    advice = f"; its contract is {' or '.join(others)}" if others else hint(name, known)
    if first.op:
        return first.op.error(
            f"there is no operator {name}{advice or '; `opconform ops` lists them'}"
        )
    cause = f"start the line with the operator that {first.symbol} computes, and a colon"
    return first.result.token.error(cause + advice)
