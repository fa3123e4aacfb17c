"""Python's operators on symbols."""

from __future__ import annotations

from typing import Any

import numpy as np

from opnative._api.library import Library, bundled
from opnative._call.binding import Binding
from opnative._graph.builder import check_flavour, text_attributes
from opnative._graph.nodes import GraphNode
from opnative._graph.scopes import next_name, node_attributes
from opnative._graph.steps import OpCall, ScalarCall
from opnative._graph.symbol import NumpySymbol, Symbol, single_entry

# CANN's name: the name of the node, then MXNet's legacy operator and its numpy operator.
_OPERATIONS = {
    "add": ("_plus", "broadcast_add", "_npi_add"),
    "sub": ("_minus", "broadcast_sub", "_npi_subtract"),
    "mul": ("_mul", "broadcast_mul", "_npi_multiply"),
    "div": ("_div", "broadcast_div", "_npi_true_divide"),
    "pow": ("_power", "broadcast_power", "_npi_power"),
    "less": ("_lesser", "broadcast_lesser", "_npi_less"),
    "less_equal": ("_lesser_equal", "broadcast_lesser_equal", "_npi_less_equal"),
    "greater": ("_greater", "broadcast_greater", "_npi_greater"),
    "greater_equal": ("_greater_equal", "broadcast_greater_equal", "_npi_greater_equal"),
    "equal": ("_equal", "broadcast_equal", "_npi_equal"),
}


def _find(library: Library, operation: str, numpy: bool) -> Binding:
    """A library that lacks the operator borrows the bundled one."""
    _, legacy, flavoured = _OPERATIONS[operation]
    for name in (flavoured if numpy else legacy, operation):
        if name in library.operators:
            return library._binding(name)
    return bundled()._binding(operation)


def binary(operation: str, symbol: Symbol, other: Any, reflected: bool) -> Symbol:
    if isinstance(other, np.generic):
        other = other.item()
    if not isinstance(other, Symbol | int | float):
        return NotImplemented  # type: ignore[no-any-return]
    numpy = isinstance(symbol, NumpySymbol)
    binding = _find(symbol._library, operation, numpy)
    layout, hint = binding.layout({}, 2), _OPERATIONS[operation][0]
    inputs = [single_entry(symbol, "an operand")]
    if isinstance(other, Symbol):
        check_flavour(other, numpy, binding.op.name, operation)
        inputs.insert(0 if reflected else 1, single_entry(other, "an operand"))
        step = OpCall(binding, layout)
    else:
        step, hint = ScalarCall(binding, layout, other, reflected), f"{hint}scalar"
    node = GraphNode(
        next_name(None, hint), step, inputs, text_attributes(node_attributes({}, None))
    )
    return symbol._like(node.entries)
