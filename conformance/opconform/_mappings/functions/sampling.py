"""Random samplers."""

from opconform._mappings.spellings import Spellings

SPELLINGS: list[Spellings] = []
