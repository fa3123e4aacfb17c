import numpy as np
import pytest

from opnative import NameManager, nd, sym

X = np.arange(6, dtype="f4").reshape(3, 2)
ZERO = np.zeros(2, "f4")


def imperative(program, *arrays):
    return program(nd.contrib, *arrays)


def symbolic(program, *arrays):
    given = {f"v{i}": array for i, array in enumerate(arrays)}

    def evaluate(item):
        if isinstance(item, list | tuple):
            return [evaluate(each) for each in item]
        return item.eval(**{name: given[name] for name in item.list_arguments()})[0]

    return evaluate(program(sym.contrib, *map(sym.var, given)))


def plain(item):
    return [plain(each) for each in item] if isinstance(item, list | tuple) else item.tolist()


both = pytest.mark.parametrize("run", [imperative, symbolic])


@both
def test_foreach_slices_nested_data(run):
    def program(C, x, v, s):
        return C.foreach(lambda d, s: ((d[1][0], [d[0] * d[1][0]]), (s[0] + d[0],)), [x, (v,)], [s])

    result = run(program, X, np.array([1, 0, 2], "f4"), ZERO)
    assert plain(result) == [[[1, 0, 2], [[[0, 1], [0, 0], [8, 10]]]], [[6, 9]]]


@both
def test_foreach_without_outputs_or_states(run):
    assert plain(run(lambda C, x: C.foreach(lambda x, s: (-x, []), x, []), X)) == [plain(-X), []]
    result = run(lambda C, x, s: C.foreach(lambda x, s: ([], s + x), x, s), X, ZERO)
    assert plain(result) == [[], [6, 9]]


@both
def test_foreach_of_no_steps_keeps_the_state(run):
    outputs, state = run(lambda C, x, s: C.foreach(lambda x, s: (x, s + x), x, s), X[:0], X[1])
    assert state.tolist() == [2, 3]
    assert outputs == [] if run is imperative else outputs.shape == (0, 2)


@both
def test_while_loop_with_a_bare_variable(run):
    def program(C, i):
        return C.while_loop(lambda i: i < 2, lambda i: (i * 10 + 1, [i + 1]), i, 4.9)

    assert plain(run(program, np.array(0))) == [[1, 11, 0, 0], 2]


@both
@pytest.mark.parametrize(("value", "picked"), [(0, 2), (-1, 1), (np.nan, 1)])
def test_cond_takes_any_non_zero_as_true(run, value, picked):
    arrays = np.array([[value]], "f4"), np.array(1), np.array(2)
    assert run(lambda C, p, a, b: C.cond(p, lambda: a, lambda: b), *arrays) == picked


def keep(x, s):
    return x, s


@both
@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        (lambda C, x, z: C.foreach(keep, [x, z], []), ValueError, r"one length.*\(3, 2\), \(2,\)"),
        (lambda C, x, z: C.foreach(keep, [], z), ValueError, "at least one tensor"),
        (lambda C, x, z: C.foreach(keep, x, None), AssertionError, "init_states.*not NoneType"),
        (lambda C, x, z: C.foreach(lambda x, s: (None, s), x, z), TypeError, "outputs of foreach"),
        (lambda C, x, z: C.foreach(lambda x, s: x, x, z), ValueError, "must return a pair"),
        (lambda C, x, z: C.while_loop(keep, keep, [x, z]), ValueError, "needs max_iterations"),
        (lambda C, x, z: C.while_loop(keep, keep, x, "junk"), ValueError, "must be a number"),
        (lambda C, x, z: C.while_loop(keep, keep, [], 1), ValueError, "at least one loop variable"),
        (lambda C, x, z: C.while_loop(lambda x: x, lambda x: (x, x), x, 1), ValueError, "one elem"),
        (lambda C, x, z: C.cond(z, lambda: x, lambda: x), ValueError, r"has shape \(2,\)"),
        (lambda C, x, z: C.cond([z, z], lambda: x, lambda: x), ValueError, "pred must be one"),
    ],
)
def test_errors(run, program, error, words):
    with pytest.raises(error, match=words):
        run(program, X, ZERO)


@both
def test_loop_variables_keep_their_number(run):
    with pytest.raises(ValueError, match="loop variables"):
        run(lambda C, i: C.while_loop(lambda i: i < 1, lambda i: ([], [i, i]), i, 2), ZERO[0])


def test_imperative_outputs_keep_their_shape_dtype_and_number():
    for second, words in [([X], r"is float32 \(3, 2\) at step 1"), ([X[0] > 0], "bool"), ([], "0")]:
        steps = iter([[ZERO], second])
        with pytest.raises(ValueError, match=words):
            nd.contrib.foreach(lambda x, s, steps=steps: (next(steps), s), X, [])


def test_imperative_outputs_are_copied_before_the_next_step():
    def body(x, total):
        return nd.add(total, x, out=total), total

    assert nd.contrib.foreach(body, X, ZERO.copy())[0].tolist() == X.cumsum(0).tolist()


def test_imperative_conditions_may_be_python_values():
    assert nd.contrib.cond(False, lambda: 1 / 0, lambda: "other") == "other"
    variables = (X,)
    assert nd.contrib.while_loop(lambda x: 1 / 0, keep, variables, 0) == ([], variables)
    assert len(nd.contrib.while_loop(lambda x: True, lambda x: (x, x), X, np.array([2]))[0]) == 2


def test_captured_symbols_become_inputs_and_survive_composition():
    x, w = sym.var("x"), sym.var("w")
    with NameManager():
        outer = w * 2
        scaled, _ = sym.contrib.foreach(lambda row, s: (row * outer + sym.var("b"), s), x, [])
    assert (scaled.name, scaled.list_arguments()) == ("_foreach0", ["x", "w", "b"])
    assert "_mulscalar0_output" in scaled.get_internals().list_outputs()  # computed once, outside
    assert scaled.infer_shape(x=(3, 2), w=(2,)) == ([(3, 2), (2,), (2,)], [(3, 2)], [])
    result = scaled(w=sym.var("b") + 1).eval(x=X, b=np.ones(2, "f4"))
    assert result[0].tolist() == (X * 4 + 1).tolist()


def test_symbolic_states_keep_their_nesting_and_shape():
    x, s = sym.var("x"), sym.var("s")
    with pytest.raises(AssertionError, match=r"nested as \[x\], but began as x"):
        sym.contrib.foreach(lambda x, s: (x, [s]), x, s)
    grown = sym.contrib.foreach(lambda x, s: ([], s + x), x, s)[1]
    for use in (grown.eval, grown.infer_shape):
        with pytest.raises(ValueError, match=r"changes from float32 \(\) to float32 \(2,\)"):
            use(x=X, s=ZERO[0])


def test_symbolic_conditions_are_symbols():
    x = sym.var("x")
    with pytest.raises(ValueError, match="must return a Symbol"):
        sym.contrib.while_loop(lambda x: True, lambda x: (None, x), x, 1)
    with pytest.raises(AssertionError, match="must be a Symbol"):
        sym.contrib.cond(True, lambda: x, lambda: x)
    with pytest.raises(TypeError, match=r"sym\.contrib\.cond"):
        bool(x < 1)


def test_branches_agree_in_number_and_dtype_but_not_in_shape():
    p, a, b = map(sym.var, "pab")
    with pytest.raises(ValueError, match="returns 2 symbols, but its else_func 1"):
        sym.contrib.cond(p, lambda: [a, b], lambda: a)
    either = sym.contrib.cond(p, lambda: a, lambda: b)
    assert either.eval(p=ZERO[0], a=X, b=ZERO)[0].shape == (2,)
    assert either.infer_shape(p=(), a=(3, 2), b=(2,)) == (None, None, None)
    with pytest.raises(ValueError, match="int32 in then_func, but float32 in else_func"):
        either.eval(p=ZERO[0], a=X.astype("i4"), b=X)
