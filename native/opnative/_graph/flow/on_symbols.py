"""Control flow in graphs. Each callback is traced once, on placeholder variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opnative._graph.flow.steps import Cond, Foreach, WhileLoop
from opnative._graph.flow.structure import (
    Nesting,
    as_list,
    as_pair,
    flatten,
    iteration_limit,
    rebuild,
    show,
)
from opnative._graph.nodes import Entry, GraphNode, Program, Step, next_serial
from opnative._graph.scopes import next_name, node_attributes, text_attributes
from opnative._graph.symbol import Symbol, single_entry
from opnative.abi._errors import InputError, StructureError


def _flatten(structure: Any, what: str) -> tuple[list[Symbol], Nesting]:
    """A symbol with several outputs counts as the list of them, as its `nd` twin would be."""

    def split(item: Any) -> Any:
        if isinstance(item, list | tuple) or (isinstance(item, Symbol) and len(item) != 1):
            return [split(each) for each in item]
        if not isinstance(item, Symbol):
            raise InputError(f"each leaf of {what} must be a Symbol, not {type(item).__name__}")
        return item

    return flatten(split(structure), lambda leaf: leaf)


def _entries(symbols: Sequence[Symbol]) -> list[Entry]:
    return [symbol._entries[0] for symbol in symbols]


def _placeholders(symbols: Sequence[Symbol], label: str) -> list[Symbol]:
    return [symbol._like(GraphNode(f"{label}{i}").entries) for i, symbol in enumerate(symbols)]


def _node(hint: str, step: Step, inputs: Sequence[Entry], like: Sequence[Symbol]) -> list[Symbol]:
    node = GraphNode(
        next_name(None, hint), step, inputs, text_attributes(node_attributes({}, None))
    )
    return [symbol._like([entry]) for symbol, entry in zip(like, node.entries, strict=True)]


def _check_nesting(old: Nesting, new: Nesting, what: str) -> None:
    if old != new:
        raise StructureError(f"{what} are nested as {show(new)}, but began as {show(old)}")


def foreach(
    body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """A node that runs `body` on each index of axis 0 of `data`, carrying states along.

    Parameters
    ----------
    body : callable
        ``body(slices, states) -> (outputs, new_states)``. It may use outer symbols. The new states
        keep the nesting, shapes and dtypes of the old.
    data : Symbol or nested lists of Symbol
    init_states : Symbol or nested lists of Symbol
    name : string
        Labels the placeholders that `body` is traced on.

    Returns
    -------
    outputs : Symbol or nested lists of Symbol
        Each output of `body`, stacked on a new axis 0.
    states : Symbol or nested lists of Symbol
        What the last step returned.

    Examples
    --------
    >>> import numpy as np
    >>> from opnative import sym
    >>> def add(x, total):
    ...     return total + x, total + x
    >>> sums, total = sym.contrib.foreach(add, sym.var("data"), sym.var("start"))
    >>> sums.eval(data=np.float32([1, 2, 3]), start=np.float32(0))[0].tolist()
    [1.0, 3.0, 6.0]
    """
    leaves, data_nesting = _flatten(data, "the data of foreach")
    states, state_nesting = _flatten(init_states, "init_states")
    if not leaves:
        raise ValueError("foreach needs at least one tensor of data")
    since = next_serial()
    slices, carried = _placeholders(leaves, f"{name}_data"), _placeholders(states, f"{name}_state")
    result = body(rebuild(data_nesting, slices), rebuild(state_nesting, carried))
    emitted, returned = as_pair(result, "the body of foreach")
    outputs, nesting = _flatten(emitted, "the outputs of foreach")
    new_states, new_nesting = _flatten(returned, "the new states of foreach")
    _check_nesting(state_nesting, new_nesting, "the new states of foreach")

    program = Program(_entries(outputs + new_states), _entries(slices + carried), since)
    step = Foreach(program, len(leaves), len(states))
    inputs = _entries(leaves + states) + program.captured
    results = iter(_node("_foreach", step, inputs, outputs + new_states))
    return rebuild(nesting, results), rebuild(state_nesting, results)


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """A node that runs `func` while `cond` holds, at most `max_iterations` times.

    Parameters
    ----------
    cond : callable
        ``cond(*loop_vars)`` gives a Symbol that holds one element.
    func : callable
        ``func(*loop_vars) -> (outputs, new_loop_vars)``. The outputs may be None or ``[]``.
    loop_vars : Symbol or nested lists of Symbol
    max_iterations : int
        Required. Reaching it is not an error.
    name : string
        Labels the placeholders that the callbacks are traced on.

    Returns
    -------
    outputs : Symbol or nested lists of Symbol
        Each output of `func`, with `max_iterations` rows. Those past the last step are zero.
    loop_vars : Symbol or nested lists of Symbol
        Their final values.

    Examples
    --------
    >>> import numpy as np
    >>> from opnative import sym
    >>> powers, last = sym.contrib.while_loop(
    ...     lambda x: x < 10, lambda x: (x, 2 * x), sym.var("x"), max_iterations=6
    ... )
    >>> powers.eval(x=np.float32(1))[0].tolist()
    [1.0, 2.0, 4.0, 8.0, 0.0, 0.0]
    """
    limit = iteration_limit(max_iterations)
    variables, var_nesting = _flatten(loop_vars, "loop_vars")
    if not variables:
        raise ValueError("while_loop needs at least one loop variable")
    since = next_serial()
    carried = _placeholders(variables, f"{name}_var")
    pred = cond(*as_list(rebuild(var_nesting, carried)))
    if not isinstance(pred, Symbol):
        raise ValueError(f"the cond of while_loop must return a Symbol, not {type(pred).__name__}")
    test = Program([single_entry(pred, "the result of cond")], _entries(carried), since)

    result = func(*as_list(rebuild(var_nesting, carried)))
    emitted, returned = as_pair(result, "the func of while_loop")
    outputs, nesting = _flatten([] if emitted is None else emitted, "the step's outputs")
    new, new_nesting = _flatten(returned, "the new loop variables")
    _check_nesting(as_list(var_nesting), as_list(new_nesting), "the new loop variables")
    program = Program(_entries(outputs + new), _entries(carried), since)

    step = WhileLoop(test, program, len(variables), limit)
    inputs = _entries(variables) + test.captured + program.captured
    results = iter(_node("_while_loop", step, inputs, outputs + new))
    return rebuild(nesting, results), rebuild(var_nesting, results)


def cond(
    pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """A node that evaluates one of two branches.

    Parameters
    ----------
    pred : Symbol
        Holds one element. Anything but zero, NaN included, picks `then_func`.
    then_func, else_func : callable
        They take no arguments and return as many symbols, of the same dtypes, as each other.
    name : string
        Labels the branches in error messages.

    Returns
    -------
    Symbol or nested lists of Symbol
        Nested like the result of `then_func`.

    Examples
    --------
    >>> import numpy as np
    >>> from opnative import sym
    >>> x = sym.var("x")
    >>> size = sym.contrib.cond(x < 0, lambda: 0 - x, lambda: x)
    >>> size.eval(x=np.float32([-3]))[0].tolist()
    [3.0]
    """
    preds, _ = _flatten(pred, "pred")
    if len(preds) != 1:
        raise ValueError(f"pred must be one Symbol, not {len(preds)}")
    since = next_serial()
    then, nesting = _flatten(then_func(), f"the result of {name}'s then_func")
    otherwise, _ = _flatten(else_func(), f"the result of {name}'s else_func")
    if len(then) != len(otherwise):
        raise ValueError(
            f"{name}'s then_func returns {len(then)} symbols, but its else_func {len(otherwise)}"
        )
    first, second = (Program(_entries(branch), (), since) for branch in (then, otherwise))
    inputs = _entries(preds) + first.captured + second.captured
    return rebuild(nesting, _node("_cond", Cond(first, second), inputs, then))
