"""How rows and profiles spell dtypes."""

from opref.dtypes import KNOWN_DTYPES

# Each name and alias, to the name.
NAMES = {word: name for name, each in KNOWN_DTYPES.items() for word in (name, *each.aliases)}
# An attribute may give a dtype by CANN's number for it.
NUMBERED = {each.cann: name for name, each in KNOWN_DTYPES.items() if each.cann is not None}
