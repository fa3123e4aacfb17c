"""Python functions generated from the operators of a native library.

`nd` runs the bundled library's operators on arrays and `sym` builds graphs of them. `load` gives
the same two namespaces for any other library.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from opnative._api.docstrings import NDArrayDoc, SymbolDoc, description_of
from opnative._api.library import Library, load
from opnative._call.schema import Argument, OpDescription, identifier
from opnative._graph.scopes import AttrScope, NameManager, Prefix, profiler_scope
from opnative._graph.symbol import NumpySymbol, Symbol
from opnative._released import keep_pickles_loadable as _keep_pickles_loadable
from opnative.abi._errors import LoadError, NativeError
from opnative.abi._library import include_path as _include_path

__all__ = [
    "Argument",
    "AttrScope",
    "Library",
    "LoadError",
    "NDArrayDoc",
    "NameManager",
    "NativeError",
    "NumpySymbol",
    "OpDescription",
    "Prefix",
    "Symbol",
    "SymbolDoc",
    "contrib",
    "description_of",
    "get_include",
    "identifier",
    "load",
    "nd",
    "profiler_scope",
    "sym",
]

_keep_pickles_loadable()


def get_include() -> str:
    """The folder that holds ``opconform.h``, for a compiler's ``-I``."""
    return str(_include_path())


if _TYPE_CHECKING:
    from opnative import contrib, nd, sym
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that a process that tests another library never maps this one.
        if name not in ("nd", "sym", "contrib"):
            raise AttributeError(f"module 'opnative' has no attribute {name!r}")
        return getattr(load(), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
