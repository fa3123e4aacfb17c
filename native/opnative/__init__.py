"""Python functions generated from the operators of a native library."""

from opnative._abi import installed_path as _installed_path
from opnative._errors import LoadError, NativeError

__all__ = ["LoadError", "NativeError", "get_include"]


def get_include() -> str:
    """The folder that holds ``opconform.h``, for a compiler's ``-I``."""
    return str(_installed_path("include/opconform.h").parent)
