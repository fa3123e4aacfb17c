"""The module names that pickles written by release 0.1.0 refer to."""

import sys

from opnative._api import library
from opnative._call import schema
from opnative._graph import builder, scopes
from opnative._graph.flow import on_arrays, on_symbols
from opnative.abi import _errors, _info

_MOVED = {
    "opnative._builder": builder,
    "opnative._errors": _errors,
    "opnative._flow_nd": on_arrays,
    "opnative._flow_sym": on_symbols,
    "opnative._info": _info,
    "opnative._library": library,
    "opnative._schema": schema,
    "opnative._scopes": scopes,
}


def keep_pickles_loadable() -> None:
    sys.modules.update(_MOVED)
