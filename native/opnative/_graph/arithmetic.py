"""The graph nodes that Python's operators on symbols make."""

from collections.abc import Sequence
from typing import NamedTuple

from opnative._call.binding import Binding, BindingSource
from opnative._graph.nodes import Entry, GraphNode, Step
from opnative._graph.scopes import next_name, node_attributes, text_attributes
from opnative._graph.steps import OpCall, ScalarCall


class _MXNetNames(NamedTuple):
    node: str
    legacy_operator: str
    numpy_operator: str


# By the name of the bundled operator.
_OPERATIONS = {
    "add": _MXNetNames("_plus", "broadcast_add", "_npi_add"),
    "sub": _MXNetNames("_minus", "broadcast_sub", "_npi_subtract"),
    "mul": _MXNetNames("_mul", "broadcast_mul", "_npi_multiply"),
    "div": _MXNetNames("_div", "broadcast_div", "_npi_true_divide"),
    "pow": _MXNetNames("_power", "broadcast_power", "_npi_power"),
    "less": _MXNetNames("_lesser", "broadcast_lesser", "_npi_less"),
    "less_equal": _MXNetNames("_lesser_equal", "broadcast_lesser_equal", "_npi_less_equal"),
    "greater": _MXNetNames("_greater", "broadcast_greater", "_npi_greater"),
    "greater_equal": _MXNetNames("_greater_equal", "broadcast_greater_equal", "_npi_greater_equal"),
    "equal": _MXNetNames("_equal", "broadcast_equal", "_npi_equal"),
}


def find(library: BindingSource, operation: str, numpy: bool) -> Binding:
    names = _OPERATIONS[operation]
    name = names.numpy_operator if numpy else names.legacy_operator
    return library._binding_or_bundled(name if name in library.operators else operation)


def of_pair(binding: Binding, operation: str, pair: Sequence[Entry]) -> list[Entry]:
    return _node(_OPERATIONS[operation].node, OpCall(binding, binding.layout({}, 2)), pair)


def with_number(
    binding: Binding, operation: str, entry: Entry, number: float, on_left: bool
) -> list[Entry]:
    step = ScalarCall(binding, binding.layout({}, 2), number, on_left)
    return _node(f"{_OPERATIONS[operation].node}scalar", step, [entry])


def _node(hint: str, step: Step, inputs: Sequence[Entry]) -> list[Entry]:
    attrs = text_attributes(node_attributes({}, None))
    return GraphNode(next_name(None, hint), step, inputs, attrs).entries
