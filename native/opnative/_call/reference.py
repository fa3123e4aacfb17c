"""Runs a library's operator on the reference instead."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import opref
from opnative.abi._info import Array, OpInfo
from opref.spec import Outputs, Slots


def evaluate(
    info: OpInfo,
    inputs: Sequence[Array | None],
    attrs: Mapping[str, Any],
    defaulted: Collection[str],
) -> list[Array]:
    """The flat outputs that the operator's contract gives, each rounded once.

    `defaulted` names the attributes that the caller left out, and that hold the library's defaults.
    """
    if info.contract not in opref.operators():
        raise LookupError(f"{info.name}: the reference has no operator {info.contract!r}")
    contract = opref.get(info.contract)
    keywords = dict(attrs)
    if info.count_attr and all(attr.name != info.count_attr for attr in contract.attrs):
        del keywords[info.count_attr]
    # The C ABI has no absent attribute, so a library's default stands for the contract's None.
    keywords |= {a.name: None for a in contract.attrs if a.optional and a.name in defaulted}
    results = contract(*Slots.from_flat(contract.inputs, inputs).nested, **keywords)
    outputs: Outputs[Array] = Slots(
        contract.outputs, results if len(contract.outputs) > 1 else [results]
    )
    if outputs.omitted:
        raise ValueError(f"{info.name}: the reference gives no {outputs.omitted[0]} for this call")
    return list(outputs)
