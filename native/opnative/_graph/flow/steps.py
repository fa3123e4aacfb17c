"""The graph nodes of control flow. Their last inputs are what their programs captured."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from opnative._call.binding import Shaped
from opnative._graph.flow.structure import Rows, one_value, step_count
from opnative._graph.nodes import Program, Step
from opnative._graph.steps import assume_dtypes, assume_shapes
from opnative.abi._errors import NativeError
from opnative.abi._info import Array


def _names(count: int) -> list[str]:
    return ["output"] if count == 1 else [f"output{i}" for i in range(count)]


def _split(items: Sequence[Any], *counts: int) -> list[list[Any]]:
    """Runs of the given lengths, then the rest."""
    parts, rest = [], list(items)
    for count in counts:
        parts.append(rest[:count])
        rest = rest[count:]
    return [*parts, rest]


def _check_states(old: Sequence[Any], new: Sequence[Any], loop: str) -> None:
    for i, (a, b) in enumerate(zip(old, new, strict=True)):
        known = all(item is not None for item in (a.shape, a.dtype, b.shape, b.dtype))
        if known and (a.shape, a.dtype) != (b.shape, b.dtype):
            raise ValueError(
                f"state {i} of {loop} changes from {a.dtype} {a.shape} to {b.dtype} {b.shape}"
            )


def _check_predicate(pred: Shaped, what: str) -> None:
    if pred.shape is not None and set(pred.shape) - {1}:
        raise ValueError(f"{what} must hold one element, but has shape {pred.shape}")


def _varying(states: Sequence[Shaped]) -> list[Shaped]:
    """States as a step sees them: a known initial value says nothing about later ones."""
    return [x if x.value is None else Shaped(x.shape, x.dtype) for x in states]


def _stacked(outputs: Sequence[Shaped], rows: int) -> list[Shaped]:
    return [Shaped(None if x.shape is None else (rows, *x.shape), x.dtype) for x in outputs]


def _zeros(outputs: Sequence[Shaped], loop: str) -> list[Array]:
    if not all(x.known for x in outputs):
        raise ValueError(f"no step of {loop} ran, and the shapes of its outputs depend on one")
    return [np.zeros(x.shape or (), x.dtype) for x in outputs]


class Foreach(Step):
    """Inputs: data, states, captured. Outputs: stacks, final states."""

    def __init__(self, body: Program, data: int, states: int) -> None:
        self.body, self.counts = body, (data, states)
        self.stacks = len(body.outputs) - states
        self.outputs = _names(len(body.outputs))

    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]:
        data, states, captured = _split(inputs, *self.counts)
        rows = Rows(step_count([x.shape for x in data]), "foreach")
        if not rows.count:
            inferred = self.infer([Shaped.of(x) for x in inputs])
            return _zeros(inferred[: self.stacks], "foreach") + states
        for step in range(rows.count):
            results = self.body.run([x[step, ...] for x in data] + states + captured, reference)
            outputs, new_states = _split(results, self.stacks)
            _check_states(states, new_states, "foreach")
            rows.add(outputs)
            states = new_states
        return rows.stacks + states

    def infer(self, inputs: Sequence[Any]) -> list[Shaped]:
        data, states, captured = _split(inputs, *self.counts)
        assume_dtypes(data + states)
        assume_shapes(data)
        if any(x.shape is None for x in data):
            return [Shaped() for _ in self.outputs]
        rows = step_count([x.shape for x in data])
        slices = [Shaped(x.shape[1:], x.dtype) for x in data]
        results = self.body.infer(slices + _varying(states) + captured)
        outputs, new_states = _split(results, self.stacks)
        _check_states(states, new_states, "foreach")
        return _stacked(outputs, rows) + [Shaped(x.shape, x.dtype) for x in states]


class WhileLoop(Step):
    """Inputs: variables, captured by `test`, captured by `body`. Outputs: stacks, variables."""

    def __init__(self, test: Program, body: Program, variables: int, limit: int) -> None:
        self.test, self.body, self.limit = test, body, limit
        self.counts = variables, len(test.captured)
        self.stacks = len(body.outputs) - variables
        self.outputs = _names(len(body.outputs))
        self.params = {"max_iterations": limit}

    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]:
        variables, for_test, for_body = _split(inputs, *self.counts)
        rows = Rows(self.limit, "while_loop")
        while rows.steps < self.limit and one_value(
            self.test.run(variables + for_test, reference)[0], "the result of cond"
        ):
            outputs, variables = _split(self.body.run(variables + for_body, reference), self.stacks)
            rows.add(outputs)
        if self.stacks and not rows.steps:
            inferred = self.body.infer([Shaped.of(x) for x in variables + for_body])
            rows.stacks = _zeros(_stacked(inferred[: self.stacks], self.limit), "while_loop")
        return rows.stacks + variables

    def infer(self, inputs: Sequence[Any]) -> list[Shaped]:
        variables, for_test, for_body = _split(inputs, *self.counts)
        assume_dtypes(variables)
        outputs, new = _split(self.body.infer(_varying(variables) + for_body), self.stacks)
        _check_predicate(self.test.infer(_varying(variables) + for_test)[0], "the result of cond")
        _check_states(variables, new, "while_loop")
        return _stacked(outputs, self.limit) + [Shaped(x.shape, x.dtype) for x in variables]


class Cond(Step):
    """Inputs: the predicate, captured by `then`, captured by `otherwise`."""

    def __init__(self, then: Program, otherwise: Program) -> None:
        self.branches = then, otherwise
        self.outputs = _names(len(then.outputs))
        self._checked: object = None

    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]:
        (pred,), *captured = _split(inputs, 1, len(self.branches[0].captured))
        taken = 0 if one_value(pred, "pred") else 1
        results = self.branches[taken].run(captured[taken], reference)
        if (dtypes := [x.dtype for x in inputs]) != self._checked:
            other = [Shaped() for _ in results]
            # The predicate may be there to keep these very inputs away from the other branch.
            with contextlib.suppress(NativeError, ValueError):
                other = self.branches[1 - taken].infer(list(map(Shaped.of, captured[1 - taken])))
            self._check_dtypes(*((other, results) if taken else (results, other)))
            self._checked = dtypes
        return results

    def infer(self, inputs: Sequence[Any]) -> list[Shaped]:
        (pred,), *captured = _split(inputs, 1, len(self.branches[0].captured))
        _check_predicate(pred, "pred")
        then, otherwise = (b.infer(c) for b, c in zip(self.branches, captured, strict=True))
        assume_dtypes(then + otherwise)
        assume_shapes(then + otherwise)
        self._check_dtypes(then, otherwise)
        pairs = zip(then, otherwise, strict=True)
        return [Shaped(a.shape if a.shape == b.shape else None, a.dtype) for a, b in pairs]

    @staticmethod
    def _check_dtypes(then: Sequence[Any], otherwise: Sequence[Any]) -> None:
        for i, (a, b) in enumerate(zip(then, otherwise, strict=True)):
            if a.dtype is not None and b.dtype is not None and a.dtype != b.dtype:
                raise ValueError(
                    f"output {i} of cond is {a.dtype} in then_func, but {b.dtype} in else_func"
                )
