"""The attribute by which a loss is averaged, added up or left as it is."""

from opref.declare import Attr

MODES = ("mean", "sum", "none")
REDUCTION = Attr("reduction", "str", "mean", "How the errors are combined.", MODES, MODES[1:])
