"""Drawn nestings of foreach, while_loop and cond, against a plain interpreter.

An expression is a nested tuple. It stands for a vector, and may use any vector in scope: the
program's arguments, and the slices and states of every enclosing loop. Each operator used is
correctly rounded, so all results must be equal exactly.
"""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from programs.ways import WAYS, build

NUMPY = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
NUMPY |= {"less": np.less, "greater_equal": np.greater_equal, "equal": np.equal}
LIMIT = 3

names = st.integers(0, 7)  # counts back from the innermost vector in scope


def expressions(depth):
    if not depth:
        return names
    inner = expressions(depth - 1)
    comparisons = st.sampled_from(["less", "greater_equal", "equal"])
    return st.one_of(
        st.tuples(st.just("foreach"), inner, inner, inner),
        st.tuples(st.just("while"), st.integers(0, LIMIT + 1), inner, inner, inner),
        st.tuples(st.just("cond"), comparisons, inner, inner, inner),
        st.tuples(st.sampled_from(["add", "sub", "mul"]), inner, inner),
        names,
    )


def interpret(expression, scope, data):
    def value(part, *more):
        return interpret(part, [*more, *scope], data)

    match expression:
        case int():
            return scope[expression % len(scope)]
        case "foreach", first, emit, carry:
            state, rows = value(first), []
            for x in data:
                rows.append(value(emit, x, state))
                state = value(carry, x, state)
            return sum(rows, state)
        case "while", steps, first, emit, carry:
            state, rows = value(first), []
            for _ in range(min(steps, LIMIT)):
                rows.append(value(emit, state))
                state = value(carry, state)
            return sum(rows, state)
        case "cond", comparison, subject, then, otherwise:
            return value(then if NUMPY[comparison](value(subject).max(), 1) else otherwise)
    return np.clip(NUMPY[expression[0]](*map(value, expression[1:])), -8, 8)


def compile_to(F, expression, scope, data, numbers):
    def value(part, *more):
        return compile_to(F, part, [*more, *scope], data, numbers)

    def fold(combine, rows, state):
        return F.contrib.foreach(lambda row, total: ([], combine(total, row)), rows, state)[1]

    def larger(a, b):
        return F.contrib.cond(F.greater(a, b), lambda: a, lambda: b)

    match expression:
        case int():
            return scope[expression % len(scope)]
        case "foreach", first, emit, carry:
            ([rows],), [state] = F.contrib.foreach(
                lambda xs, s: ([[value(emit, xs[0], s[0])]], [value(carry, xs[0], s[0])]),
                [data],
                [value(first)],
            )
            return fold(F.add, rows, state)
        case "while", steps, first, emit, carry:
            rows, (_, [state]) = F.contrib.while_loop(
                lambda i, s: F.less(i, numbers[steps]),
                lambda i, s: ([value(emit, *s)], [F.add(i, numbers[1]), [value(carry, *s)]]),
                [numbers[0], [value(first)]],
                LIMIT,
            )
            return fold(F.add, rows[0], state) if rows else state
        case "cond", comparison, subject, then, otherwise:
            pred = getattr(F, comparison)(fold(larger, value(subject), numbers[-1]), numbers[1])
            return F.contrib.cond(pred, lambda: value(then), lambda: value(otherwise))
    result = getattr(F, expression[0])(*map(value, expression[1:]))
    return F.hardtanh(result, min_val=-8, max_val=8)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(expressions(3), st.integers(1, 2), st.integers(0, 2**32))
@example(("foreach", 0, ("while", 0, 1, ("add", 0, 1), 0), ("cond", "less", 0, 1, 2)), 2, 0)
@example(("while", 2, 0, ("cond", "less", 0, ("foreach", 1, 0, 2), 1), ("sub", 0, 2)), 2, 1)
def test_every_way_agrees_with_the_interpreter(expression, length, seed):
    rng = np.random.default_rng(seed)
    a, b, *data = rng.integers(-3, 4, (2 + length, 2)).astype("f4")
    numbers = {f"n{i}": np.array(n, "f4") for i, n in enumerate([*range(LIMIT + 2), -np.inf])}
    arrays = {"a": a, "b": b, "data": np.array(data), **numbers}

    def program(F, a, b, data, **numbers):
        return compile_to(F, expression, [a, b], data, list(numbers.values()))

    expected = interpret(expression, [a, b], data)
    for name, run in WAYS.items():
        np.testing.assert_array_equal(*run(program, **arrays), expected, name, strict=True)
    graph, used = build(program, arrays)
    assert graph.infer_shape(**used)[1] == [expected.shape]
    assert graph.infer_type(**used)[1] == [expected.dtype]
