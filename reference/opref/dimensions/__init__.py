"""Named dimensions: shapes written as patterns, and a solver that finds sizes for them."""

from opref.dimensions._form import Form, Role, Sizes
from opref.dimensions._pattern import is_leading
from opref.dimensions._sliding import Layer, Sliding

__all__ = ["Form", "Layer", "Role", "Sizes", "Sliding", "is_leading"]
