"""Control flow that runs at once, on arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opnative._graph.flow.structure import (
    Nesting,
    Rows,
    as_list,
    as_pair,
    flatten_arrays,
    iteration_limit,
    one_value,
    rebuild,
    step_count,
)


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any) -> tuple[Any, Any]:
    """Runs `body` on each index of axis 0 of `data`, carrying states from step to step.

    Parameters
    ----------
    body : callable
        ``body(slices, states) -> (outputs, new_states)``. Either result may be ``[]``.
    data : array or nested lists of arrays
        All of one length. The slices of a vector have shape ``()``.
    init_states : array or nested lists of arrays

    Returns
    -------
    outputs : array or nested lists of arrays
        Each output of `body`, stacked on a new axis 0; ``[]`` if the data has length 0.
    states : array or nested lists of arrays
        What the last step returned.

    Examples
    --------
    >>> import numpy as np
    >>> from opnative import nd
    >>> def add(x, total):
    ...     return total + x, total + x
    >>> sums, total = nd.contrib.foreach(add, np.float32([1, 2, 3]), np.float32(0))
    >>> sums.tolist(), float(total)
    ([1.0, 3.0, 6.0], 6.0)
    """
    leaves, data_nesting = flatten_arrays(data, "the data of foreach")
    flatten_arrays(init_states, "init_states")
    rows = Rows(step_count([leaf.shape for leaf in leaves]), "foreach")
    states = init_states
    nesting: Nesting = []
    for step in range(rows.count):
        slices = rebuild(data_nesting, [leaf[step, ...] for leaf in leaves])
        outputs, states = as_pair(body(slices, states), "the body of foreach")
        flat, nesting = flatten_arrays(outputs, "the outputs of foreach")
        rows.add(flat)
    return rebuild(nesting, rows.stacks), states


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
) -> tuple[Any, Any]:
    """Runs `func` while `cond` holds, at most `max_iterations` times.

    Parameters
    ----------
    cond : callable
        ``cond(*loop_vars)`` gives a one-element array or a Python value.
    func : callable
        ``func(*loop_vars) -> (outputs, new_loop_vars)``. The outputs may be None or ``[]``.
    loop_vars : array or nested lists of arrays
    max_iterations : int
        Required. Reaching it is not an error.

    Returns
    -------
    outputs : array or nested lists of arrays
        Each output of `func`, with `max_iterations` rows, of which those past the last step are
        zero; ``[]`` if no step ran.
    loop_vars : array or nested lists of arrays
        Their final values.

    Examples
    --------
    >>> import numpy as np
    >>> from opnative import nd
    >>> powers, last = nd.contrib.while_loop(
    ...     lambda x: x < 10, lambda x: (x, 2 * x), np.float32(1), max_iterations=6
    ... )
    >>> powers.tolist(), float(last)
    ([1.0, 2.0, 4.0, 8.0, 0.0, 0.0], 16.0)
    """
    rows = Rows(iteration_limit(max_iterations), "while_loop")
    if not flatten_arrays(loop_vars, "loop_vars")[0]:
        raise ValueError("while_loop needs at least one loop variable")
    variables = as_list(loop_vars)
    nesting: Nesting = []
    while rows.steps < rows.count and one_value(cond(*variables), "the result of cond"):
        outputs, new = as_pair(func(*variables), "the func of while_loop")
        if len(as_list(new)) != len(variables):
            raise ValueError(
                f"the func of while_loop took {len(variables)} loop variables, "
                f"but returned {len(as_list(new))}"
            )
        leaves, new_nesting = flatten_arrays(as_list(new), "the new loop variables")
        variables = rebuild(new_nesting, leaves)
        flat, nesting = flatten_arrays([] if outputs is None else outputs, "the step's outputs")
        rows.add(flat)
    if not rows.steps:
        return [], loop_vars
    bare = not isinstance(loop_vars, list | tuple)
    return rebuild(nesting, rows.stacks), variables[0] if bare else variables


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any]) -> Any:
    """Runs one of two functions, and returns its result.

    Parameters
    ----------
    pred : one-element array or Python value
        Anything but zero, NaN included, picks `then_func`.
    then_func, else_func : callable
        They take no arguments.

    Examples
    --------
    >>> import numpy as np
    >>> from opnative import nd
    >>> x = np.float32([-3])
    >>> nd.contrib.cond(x < 0, lambda: -x, lambda: x).tolist()
    [3.0]
    """
    if isinstance(pred, list | tuple):
        raise ValueError("pred must be one tensor or one value, not a list")
    return then_func() if one_value(pred, "pred") else else_func()
