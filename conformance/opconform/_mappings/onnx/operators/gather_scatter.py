"""Operators that read or write at the places that indices or conditions name."""

from functools import partial

from opconform._mappings.conversions import UNCHANGED, Conversion, need
from opconform._mappings.onnx.record import OnnxOperator
from opref.dtypes import Shape


def _before_opset_29(reduction: str, _: Shape) -> str:
    need(reduction != "mean", "has the mean only from opset 29 on, and reads it as none before")
    return reduction


_REDUCTION = {"reduction": Conversion(UNCHANGED.to_contract, _before_opset_29)}
# ONNX always counts a negative index from the end, which a call without any does not notice.
_indexed = partial(
    OnnxOperator, given={"negative_index_support": True}, irrelevant=["negative_index_support"]
)

OPERATORS = [
    _indexed("GatherElements", "gather_elements", renamed={"axis": "dim"}),
    _indexed("GatherND", "gather_nd", attrs=["batch_dims"]),
    _indexed(
        "ScatterElements", "scatter_elements", attrs=["axis", "reduction"], convert=_REDUCTION
    ),
    _indexed("Scatter", "scatter_elements", attrs=["axis"], opset=10, runs=False),
    _indexed("ScatterND", "scatter_nd_update", attrs=["reduction"], convert=_REDUCTION),
    OnnxOperator("NonZero", "non_zero", given={"transpose": True}),
    OnnxOperator("Compress", "compress", attrs=["axis"]),
]
