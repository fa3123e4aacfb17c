"""Runs a library's operator on the reference instead."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import opref
from opnative.abi._info import Array, OpInfo
from opref.spec import Slots


def evaluate(info: OpInfo, inputs: Sequence[Array | None], attrs: Mapping[str, Any]) -> list[Array]:
    """The flat outputs that the operator's contract gives, each rounded once."""
    if info.contract not in opref.operators():
        raise LookupError(f"{info.name}: the reference has no operator {info.contract!r}")
    contract = opref.get(info.contract)
    counts = any(attr.name == info.count_attr for attr in contract.attrs)
    keywords = {name: value for name, value in attrs.items() if counts or name != info.count_attr}
    results = contract(*Slots.from_flat(contract.inputs, inputs).nested, **keywords)
    return list(Slots(contract.outputs, results if len(contract.outputs) > 1 else [results]))
