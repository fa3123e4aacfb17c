"""An operator of the C ABI, as the generator sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opnative._call.binding import Binding, Layout, Shaped
from opnative._call.caller import Caller, fresh_seed
from opnative._call.flat import list_length
from opnative._call.schema import Argument, OpDescription, name_arguments
from opnative.abi._attrs import complete_attrs
from opnative.abi._info import Array, AttrInfo, AttrType, OpFlag, OpInfo, TensorInfo, TensorSpec
from opnative.abi._library import NativeLibrary

_MAX_CREATED = 65536  # the most variables that a node's count parameter may create

_TYPE_NAMES = {
    AttrType.INT: "int",
    AttrType.FLOAT: "float",
    AttrType.BOOL: "boolean",
    AttrType.STRING: "string",
    AttrType.DTYPE: "dtype",
    AttrType.INTS: "tuple of int",
    AttrType.FLOATS: "tuple of float",
}


def _tensor_type(tensor: TensorInfo) -> str:
    return "NDArray-or-Symbol[]" if tensor.is_list else "NDArray-or-Symbol"


def _input(tensor: TensorInfo, updated: bool) -> Argument:
    kind, text = _tensor_type(tensor), tensor.description
    if tensor.const:
        kind += ", int or list of int"
    if tensor.optional:
        kind += ", optional"
    if updated:
        text += " Updated in place."
    return Argument(
        tensor.name, "input", kind, text.strip(), tensor.is_list, tensor.optional, tensor.const
    )


def _parameter(attr: AttrInfo) -> Argument:
    kind = f"{{{', '.join(map(repr, attr.choices))}}}" if attr.choices else _TYPE_NAMES[attr.type]
    kind += ", required" if attr.required else f", optional, default={attr.default!r}"
    optional, is_dtype = not attr.required, attr.type is AttrType.DTYPE
    return Argument(
        attr.name, "parameter", kind, attr.description, False, optional, False, is_dtype
    )


def _output(tensor: TensorInfo) -> Argument:
    return Argument(tensor.name, "output", _tensor_type(tensor), tensor.description, tensor.is_list)


def describe(info: OpInfo, namespace: str, python_name: str) -> OpDescription:
    updated = {tensor.updates for tensor in info.outputs}
    inputs = [_input(tensor, tensor.name in updated) for tensor in info.inputs]
    arguments = name_arguments([*inputs, *map(_parameter, info.attrs)])
    returned = [tensor for tensor in info.outputs if not tensor.updates] or info.outputs
    outputs = tuple(map(_output, returned))
    return OpDescription(
        info.name,
        namespace,
        python_name,
        info.summary,
        arguments,
        outputs,
        info.count_attr,
        None,
        info,
    )


class NativeBinding(Caller, Binding):
    def __init__(self, library: NativeLibrary, name: str, namespace: str, python_name: str) -> None:
        info = library.operators[name]
        super().__init__(library, info, describe(info, namespace, python_name))

    def layout(self, params: Mapping[str, Any], count: int) -> Layout:
        info = self.info
        params = params if info.attrs else {}  # without parameters, any key is an annotation
        length = self._length(params, count)
        attrs = self.attributes(params, length)
        reseed = self.seed_position is not None and params.get("seed", 0) is None
        defaulted = frozenset(attr.name for attr in info.attrs if attr.name not in attrs)
        attrs = complete_attrs(info, attrs | ({"seed": 0} if reseed else {}))
        for attr in info.attrs:
            if attr.choices and attrs[attr.name] not in attr.choices:
                allowed, value = ", ".join(map(repr, attr.choices)), attrs[attr.name]
                raise ValueError(
                    f"{info.name}: {attr.name} must be one of {allowed}, not {value!r}"
                )
        flat = self.flat(length)
        outputs = [f"output{i}" for i in range(len(flat.returned))]
        if reseed:
            attrs["seed"], defaulted = None, defaulted - {"seed"}
        return Layout(attrs, flat.slots, ["output"] if len(outputs) == 1 else outputs, defaulted)

    def _length(self, params: Mapping[str, Any], count: int) -> int:
        """The length of the lists. A stated one that is above `count` makes new variables."""
        stated: int = self.attributes(params, 0).get(self.info.count_attr or "", 0)
        if not 0 <= stated <= max(count, _MAX_CREATED):
            name = f"{self.info.name}: {self.info.count_attr}"
            raise ValueError(f"{name} must be from 0 to {_MAX_CREATED}, not {stated}")
        return stated or list_length(self.info, count)

    def complete(self, inputs: Sequence[Shaped | None], layout: Layout) -> None:
        # opc_plan only infers forwards. Like MXNet, assume that elementwise inputs are alike.
        shapes = [x.shape for x in inputs if x is not None and x.shape is not None]
        if shapes and OpFlag.ELEMENTWISE in self.info.flags:
            for x in inputs:
                if x is not None and x.free and x.shape is None:
                    x.shape = shapes[0]

    def infer(self, inputs: Sequence[Shaped | None], layout: Layout) -> list[Shaped]:
        tensors: list[Array | TensorSpec | None] = []
        for x, slot in zip(inputs, layout.inputs, strict=True):
            if x is None or x.shape is None or x.dtype is None:
                tensors.append(None)
            elif not slot.const:
                tensors.append(TensorSpec(x.shape, x.dtype))
            elif x.value is None:
                raise ValueError(
                    f"{self.info.name}: its shapes depend on the values of {slot.name}"
                )
            else:
                tensors.append(x.value.astype(x.dtype.newbyteorder("=")))
        flat = self._flat(inputs)
        specs = self.library.infer(self.info, tensors, len(flat.updates), self._seeded(layout))
        return [Shaped(*specs[i]) for i in flat.returned]

    def run_reference(self, inputs: Sequence[Array | None], layout: Layout) -> list[Array]:
        from opnative._call.reference import evaluate  # the contracts are slow to import

        flat = self._flat(inputs)
        outputs = evaluate(self.info, inputs, self._seeded(layout), layout.defaulted)
        for position, source in enumerate(flat.updates):
            if source is not None and (state := inputs[source]) is not None:
                state[...] = outputs[position]
                outputs[position] = state
        return [outputs[i] for i in flat.returned]

    def _seeded(self, layout: Layout) -> dict[str, Any]:
        """The parameters, with a fresh seed in place of None."""
        params = dict(layout.params)
        if params.get("seed", 0) is None:
            params["seed"] = fresh_seed()
        return params
