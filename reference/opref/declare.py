"""What a declaration is written with."""

from opref._attrs import Attr, Refused
from opref._dtypes import FLOATS, INTEGERS, SIGNED, UNSIGNED, Array, Shape, round_to
from opref._estimate import Estimate
from opref._families.elementwise import elementwise
from opref._families.general import operator
from opref._families.normalisation import normalisation
from opref._families.reduction import reduction
from opref._parts import (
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
from opref._sums import Axes, average, total

__all__ = [
    "FLOATS",
    "INTEGERS",
    "SIGNED",
    "UNSIGNED",
    "Array",
    "Attr",
    "Axes",
    "Call",
    "Estimate",
    "Example",
    "Gradient",
    "Input",
    "Output",
    "Refusal",
    "Refused",
    "Sample",
    "Shape",
    "Signature",
    "Spec",
    "Special",
    "Variant",
    "average",
    "elementwise",
    "normalisation",
    "operator",
    "reduction",
    "round_to",
    "signatures",
    "total",
]
