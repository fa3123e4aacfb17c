"""A row whose operator is known only through a TTK golden plug-in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opconform._casefiles.cells import dtypes, entries
from opconform._casefiles.cells.entries import members
from opconform._casefiles.columns import ATTRIBUTES
from opconform._casefiles.dialects.outline import Dialect, Outline, Slot
from opconform._casefiles.row import Problem
from opconform._model.result import Status
from opref import Operator
from opref.spec import Attr, Input, Output, Signature, Spec


@dataclass(frozen=True)
class PluginMember:
    """A function or a class in a file that has not been imported."""

    path: Path
    name: str
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class GoldenRow:
    """All that a worker needs to call the plug-in.

    Attributes:
        spec: The class that `__spec__` names. Its members override `golden` and `customize`.
        keywords: The keyword arguments with which TTK describes a row to a golden.
        scalars: The dtype of each aclScalar parameter, in order.
    """

    dialect: Dialect
    name: str
    path: Path
    parameters: tuple[str, ...]
    spec: PluginMember | None
    golden: PluginMember | None
    customize: PluginMember | None
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    output_slots: tuple[int, ...]
    attrs: Mapping[str, Any]
    keywords: Mapping[str, Any]
    updated_slots: tuple[int, ...]
    scalars: Mapping[str, str]

    @property
    def input_names(self) -> list[str]:
        """The golden's parameter names, so that an attribute of that name can give an input."""
        names = self.parameters if self.dialect == "kernel" else ()
        return [names[i] if i < len(names) else f"x{i}" for i in range(len(self.inputs))]

    def fields(self) -> dict[str, Any]:
        """The fields of an `Operator` that takes exactly this row's tensors."""
        names = self.input_names
        attrs = {key: value for key, value in self.attrs.items() if key not in names}
        drawn = [name for name in self.scalars if name not in attrs]
        valued = [key for key, value in attrs.items() if value is not None]
        fresh = set(self.output_slots) - set(self.updated_slots)
        updates = {
            self.output_slots.index(slot): names[slot - sum(other < slot for other in fresh)]
            for slot in self.updated_slots
        }
        shapes = [
            [spec.shape for spec in slot if spec] if isinstance(slot, list) else _first(slot).shape
            for slot in self.outputs
        ]
        return {
            "name": self.name,
            "doc": f"Known through {self.path}.",
            "inputs": tuple(
                Input(name, optional=slot is None, many=isinstance(slot, list))
                for name, slot in zip(names, self.inputs, strict=True)
            ),
            "outputs": tuple(
                Output(f"y{i}", many=isinstance(slot, list), updates=updates.get(i))
                for i, slot in enumerate(self.outputs)
            ),
            "signatures": (Signature(_dtypes(self.inputs), _dtypes(self.outputs)),),
            "attrs": tuple(Attr(key, "any") for key in valued + drawn),
            "ignored": tuple(attrs),
            "shapes": lambda *_, **__: shapes,
            "arrange": lambda _: (),
            "family": "plug-in",
        }

    def operator(self) -> Operator:
        """An operator for reading the row. It cannot be evaluated."""
        return Operator(function=_not_imported, **self.fields())


def golden_row(
    row: Outline,
    spec: PluginMember | None,
    golden: PluginMember | None,
    customize: PluginMember | None,
    *,
    paired: bool = False,
) -> GoldenRow:
    """With `paired`, a contract has read the row, and supplies what it leaves out."""
    found = [entry for entry in (spec, golden) if entry]
    parameters = next((entry.parameters for entry in found if entry.parameters), ())
    # A framework's outputs are its return values, which only the golden can tell.
    outputs = row.outputs or (row.inputs[:1] if row.dialect == "e2e" else ())
    if not any(outputs):
        raise Problem("a golden plug-in needs the outputs' shapes", "output_shapes")
    outputs = tuple(slot or Spec((0,), _dtypes(outputs)[0]) for slot in outputs)
    for side, slots in () if paired else (("input", row.inputs), ("output", outputs)):
        column = f"{side}_dtypes" if row.dialect == "kernel" else "tensor_dtypes"
        for tensor in (tensor for slot in slots for tensor in members(slot) if tensor):
            if not tensor.dtype:
                raise Problem(f"a golden plug-in needs the {side}s' dtypes", column)
            dtypes.supported(tensor.dtype, column)
        if len({len(slot) for slot in slots if isinstance(slot, list)}) > 1:
            raise Problem("lists of different lengths", f"{side}_shapes", Status.UNSUPPORTED)
    return GoldenRow(
        row.dialect, row.name, found[0].path, parameters, spec, golden, customize, row.inputs,
        outputs, row.output_slots, _as_written(row), _keywords(row), row.updated_slots,
        _scalars(row, parameters),
    )  # fmt: skip


def _as_written(row: Outline) -> dict[str, Any]:
    """The reader makes tuples of lists, but a golden may sort or extend what it is given."""

    def listed(value: Any) -> Any:
        return list(map(listed, value)) if isinstance(value, tuple) else value

    text = "".join(row.row.cells.get(column, "") for column in ATTRIBUTES)
    lists = re.findall(r"""(\w+)['"]\s*:\s*\[""", text)
    return {key: listed(value) if key in lists else value for key, value in row.attrs.items()}


def _scalars(row: Outline, parameters: Sequence[str]) -> dict[str, str]:
    """Which of the golden's parameters `scalar_dtypes` describes, with no header to say so.

    First those that are left over between the inputs and the outputs, which are drawn. Then the
    row's numbers, floats before integers.
    """
    words = row.row.parse("scalar_dtypes", entries.words) if row.dialect == "aclnn" else ()
    unnamed = [name for name in parameters if name not in row.attrs]
    fresh = len(row.outputs) - len(row.updated_slots)
    found = unnamed[len(row.inputs) : max(len(unnamed) - fresh, 0)]
    for kind in (float, int, bool):
        found += [name for name in parameters if type(row.attrs.get(name)) is kind]
    if len(found) < len(words) or not all(isinstance(word, str) for word in words):
        return {}
    names = sorted(found[: len(words)], key=parameters.index)
    return {n: dtypes.supported(w, "scalar_dtypes") for n, w in zip(names, words, strict=True)}


def _keywords(row: Outline) -> dict[str, Any]:
    def words(column: str, count: int, other: str = "") -> tuple[Any, ...]:
        given = row.row.parse(column if column in row.row.cells else other, entries.words)
        given = given or ("ND",)
        return given * count if len(given) == 1 else (*given, *["ND"] * (count - len(given)))

    found: dict[str, Any] = {"testcase_name": row.row.id, "short_soc_version": row.soc or ""}
    if row.dialect != "kernel":
        return found | {
            "tensor_dtypes": row.row.parse("tensor_dtypes", entries.words),
            "tensor_formats": words(
                "tensor_formats", len(row.inputs + row.outputs) - len(row.updated_slots)
            ),
            "scalar_dtypes": row.row.parse("scalar_dtypes", entries.words),
            "use_numpy": False,
        }
    for side, slots in (("input", row.inputs), ("output", row.outputs)):
        found[f"{side}_dtypes"] = _dtypes(slots)
        found[f"{side}_formats"] = words(f"{side}_formats", len(slots))
        found[f"{side}_ori_formats"] = words(f"{side}_ori_formats", len(slots), f"{side}_formats")
        found[f"{side}_ori_shapes"] = tuple(map(_shape, slots))
    return found | {"full_soc_version": row.soc or ""}


def _shape(slot: Slot) -> Any:
    return tuple(map(_shape, slot)) if isinstance(slot, list) else slot and slot.shape


def _first(slot: Slot) -> Spec:
    return members(slot)[0] or Spec((), "float32")


def _dtypes(slots: Sequence[Slot]) -> tuple[str, ...]:
    return tuple(_first(slot).dtype for slot in slots)


def _not_imported(*_: Any, **__: Any) -> None:
    raise RuntimeError("a golden plug-in is evaluated only once its case is bound")
