"""The plain data that describes an operator's parameters, and a call of it."""

from opref.spec._attrs import Attr, Attrs, Refused
from opref.spec._parts import (
    MAX_RANK,
    Boundary,
    Call,
    Example,
    Gradient,
    Input,
    Output,
    Refusal,
    Sample,
    Signature,
    Spec,
    Special,
    Variant,
    signatures,
)

__all__ = [
    "MAX_RANK",
    "Attr",
    "Attrs",
    "Boundary",
    "Call",
    "Example",
    "Gradient",
    "Input",
    "Output",
    "Refusal",
    "Refused",
    "Sample",
    "Signature",
    "Spec",
    "Special",
    "Variant",
    "signatures",
]
