"""The four ways to run a program, which is a function of a namespace `F` and of tensors."""

from dataclasses import dataclass

import opref
from opnative import nd, sym


class Reference:
    """Like `nd`, on the reference."""

    contrib = nd.contrib

    def __getattr__(self, name):
        op = opref.get(name)
        if op.inputs[0].many:
            return lambda *tensors, **attrs: op(list(tensors), **attrs)
        return op


def leaves(structure):
    if isinstance(structure, list | tuple):
        return [leaf for item in structure for leaf in leaves(item)]
    return [structure]


def build(program, arrays):
    """The program's graph, and the arrays that it uses."""
    graph = sym.Group(leaves(program(sym, **{name: sym.var(name) for name in arrays})))
    return graph, {name: arrays[name] for name in graph.list_arguments()}


@dataclass(frozen=True)
class Way:
    symbolic: bool
    native: bool

    def __call__(self, program, **arrays):
        if not self.symbolic:
            return leaves(program(nd if self.native else Reference(), **arrays))
        graph, used = build(program, arrays)
        return (graph.eval if self.native else graph.eval_reference)(**used)


WAYS = {
    "imperative-native": Way(symbolic=False, native=True),
    "imperative-reference": Way(symbolic=False, native=False),
    "symbolic-native": Way(symbolic=True, native=True),
    "symbolic-reference": Way(symbolic=True, native=False),
}
