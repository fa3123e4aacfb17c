"""An operator of libmxnet.so, as the generator sees it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_int, c_uint, c_void_p
from typing import Any

from opnative._call.arrays import as_inputs, as_outputs
from opnative._call.binding import Binding, Layout, Shaped, Slot
from opnative._call.schema import Argument, OpDescription, name_arguments, sent_parameters
from opnative.mxnet._library import (
    MXNetLibrary,
    dtype_code,
    dtypes_by_code,
    parameter_lists,
    strings,
)

_NODE = "node"


def _argument(name: str, kind: str, description: str) -> Argument:
    if name != "dtype" and kind.startswith(("NDArray", "Symbol")):
        return Argument(name, "input", kind, description, is_list=kind.endswith("[]"))
    optional, is_dtype = "optional" in kind, name == "dtype"
    return Argument(name, "parameter", kind, description, optional=optional, is_dtype=is_dtype)


class MXNetBinding(Binding):
    def __init__(self, library: MXNetLibrary, name: str, namespace: str, python_name: str) -> None:
        self.library = library
        raw = library.describe(name)
        self.op = OpDescription(
            name,
            namespace,
            python_name,
            raw.description,
            name_arguments(itertools.starmap(_argument, raw.arguments)),
            count_parameter=raw.count_parameter or None,
            alias_of=raw.real_name if raw.real_name != name else None,
        )

    def call(
        self,
        inputs: Sequence[Any],
        values: Sequence[Any],
        out: Any,
        name: object,
        keywords: Mapping[str, Any],
    ) -> Any:
        op = self.op
        given = {p.name: value for p, value in zip(op.parameters, values, strict=False)}
        converted = as_inputs(inputs, [str(i) for i in range(len(inputs))], op.name)
        arrays = [x for x in converted if x is not None]
        targets = None if out is None else as_outputs(out, op.name)
        params = sent_parameters(op, given | dict(keywords))
        results = self.library.invoke(op.name, arrays, params, targets)
        if out is not None:
            return out
        return results if op.returns_list or len(results) != 1 else results[0]

    @contextlib.contextmanager
    def _symbol(self, params: Mapping[str, Any]) -> Iterator[c_void_p]:
        """MXNet's own node for the call, with a new variable for each input."""
        library, symbol = self.library, c_void_p()
        handle = library.handle(self.op.name)
        library.check("MXSymbolCreateAtomicSymbol", handle, *parameter_lists(params), byref(symbol))
        try:
            library.check("NNSymbolCompose", symbol, _NODE.encode(), 0, None, None)
            yield symbol
        finally:
            library.dll.MXSymbolFree(symbol)

    def _variables(self, symbol: c_void_p) -> list[str]:
        return self.library.list_names("NNSymbolListInputNames", symbol, 0)

    def layout(self, params: Mapping[str, Any], count: int) -> Layout:
        op = self.op
        if op.variadic and op.count_parameter:
            params = {op.count_parameter: count, **params}
        with self.library.shape_mode(op.name, ()), self._symbol(params) as symbol:
            inputs = [name.removeprefix(f"{_NODE}_") for name in self._variables(symbol)]
            outputs = self.library.list_names("MXSymbolListOutputs", symbol)
        declared = [argument.name for argument in op.inputs]
        if not op.variadic and len(inputs) == len(declared) and set(inputs) != set(declared):
            inputs = declared  # some operators tell their graphs other names than their users
        suffixes = [name.removeprefix(f"{_NODE}_") for name in outputs]
        return Layout(params, [Slot(name) for name in inputs], suffixes)

    def complete(self, inputs: Sequence[Shaped | None], layout: Layout) -> None:
        for x, shape in zip(inputs, self._shapes(inputs, layout)[0], strict=True):
            if x is not None and x.free and x.shape is None:
                x.shape = shape

    def infer(self, inputs: Sequence[Shaped | None], layout: Layout) -> list[Shaped]:
        shapes = self._shapes(inputs, layout)[1]
        codes = [-1 if x is None or x.dtype is None else dtype_code(x.dtype) for x in inputs]
        found = [(c_uint(), POINTER(c_int)()) for _ in range(3)]  # arguments, outputs, aux states
        with self._symbol(layout.params) as symbol:
            self.library.check(
                "MXSymbolInferTypePartial", symbol, len(codes), strings(self._variables(symbol)),
                (c_int * len(codes))(*codes), *map(byref, itertools.chain(*found)), byref(c_int()),
            )  # fmt: skip
            codes = [found[1][1][i] for i in range(len(shapes))]
        dtypes = dtypes_by_code()
        return [Shaped(shape, dtypes.get(code)) for shape, code in zip(shapes, codes, strict=True)]

    def _shapes(self, inputs: Sequence[Shaped | None], layout: Layout) -> tuple[list[Any], ...]:
        """The shapes of the inputs and of the outputs; None for those that MXNet cannot tell."""
        library = self.library
        given = {i: x.shape for i, x in enumerate(inputs) if x is not None and x.shape is not None}
        starts = [0, *itertools.accumulate(map(len, given.values()))]
        sizes = [size for shape in given.values() for size in shape]
        if max(sizes, default=0) >= 2**31:
            raise ValueError(f"MXNet cannot hold an axis of length {max(sizes)}")
        found = [(c_uint(), POINTER(c_int)(), POINTER(POINTER(c_int))()) for _ in range(3)]
        mode = library.shape_mode(self.op.name, list(given.values()))
        with mode as numpy_mode, self._symbol(layout.params) as symbol:
            names = self._variables(symbol)
            keys = strings([names[i] for i in given])
            library.check(
                "MXSymbolInferShapePartialEx", symbol, len(given), keys,
                (c_uint * len(starts))(*starts), (c_int * len(sizes))(*sizes),
                *map(byref, itertools.chain(*found)), byref(c_int()),
            )  # fmt: skip
            arguments, outputs, states = (
                [_shape(ranks[i], dims[i], numpy_mode) for i in range(count.value)]
                for count, ranks, dims in found
            )
            listed = library.list_names("MXSymbolListArguments", symbol)
            listed += library.list_names("MXSymbolListAuxiliaryStates", symbol)
        by_name = dict(zip(listed, arguments + states, strict=True))
        return [by_name[name] for name in names], outputs


def _shape(rank: int, dims: Any, numpy_mode: bool) -> tuple[int, ...] | None:
    shape = tuple(dims[i] for i in range(rank))
    least = 0 if numpy_mode else 1
    return shape if min((rank, *shape)) >= least else None
