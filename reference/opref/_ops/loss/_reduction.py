"""The attribute by which a loss is averaged, added up or left as it is."""

from opref.declare import Attr

MODES = ("mean", "sum", "none")
REDUCTION = Attr("reduction", "str", "mean", "How the errors are combined.", MODES, MODES[1:])
NO_ELEMENTS = "No elements give a sum of 0 and a mean of NaN."
