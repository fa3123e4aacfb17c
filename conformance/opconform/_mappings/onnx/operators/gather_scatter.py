"""Operators that read or write at the places that indices or conditions name."""

from functools import partial

from opconform._mappings.onnx.record import OnnxOperator

# ONNX always counts a negative index from the end, which a call without any does not notice.
_indexed = partial(
    OnnxOperator, given={"negative_index_support": True}, irrelevant=["negative_index_support"]
)

OPERATORS = [
    _indexed("GatherElements", "gather_elements", renamed={"axis": "dim"}),
    _indexed("GatherND", "gather_nd", attrs=["batch_dims"]),
    _indexed("ScatterElements", "scatter_elements", attrs=["axis", "reduction"]),
    _indexed("Scatter", "scatter_elements", attrs=["axis"], opset=10, runs=False),
    _indexed("ScatterND", "scatter_nd_update", attrs=["reduction"]),
    OnnxOperator("NonZero", "non_zero", given={"transpose": True}),
    OnnxOperator("Compress", "compress", attrs=["axis"]),
]
