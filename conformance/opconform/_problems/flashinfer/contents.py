"""What a definition's integer inputs hold, and the values of its numbers.

The format states only where offsets end. The rest goes by the suite's conventions for names.
"""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from opconform._problems.flashinfer.definition import Definition
from opref.dtypes import DTYPES, Array, is_float
from opref.spec import Contents, Indices, Lengths, Offsets, PageTable

_OFFSETS = re.compile(r"indptr|cu_seq|offsets")
_TABLE = re.compile(r"table")
_INDICES = re.compile(r"indices|index|idx|positions|slot")
_LENGTHS = re.compile(r"(len|lens|lengths)$")
_ANY_FLOAT = 0.75  # not 1, which a kernel that ignores it would get right


def contents_of(definition: Definition) -> dict[str, Contents]:
    shapes = {
        name: shape
        for name, shape in definition.shapes.items()
        if DTYPES[(dtype := definition.inputs[name].dtype)].is_integer and DTYPES[dtype].bits > 8
    }
    totals = dict(definition.constraints.totals)
    for name in (name for name in shapes if _OFFSETS.search(name) and name not in totals):
        # kv_indptr cuts up kv_indices, or else k. qo_indptr cuts up q.
        others = (each for each in definition.shapes if each != name and definition.shapes[each])
        partner = max(
            others, key=lambda x: (x == name.replace("indptr", "indices"), x[0] == name[0])
        )
        totals[name] = definition.shapes[partner][0]
    found: dict[str, Contents] = {name: Offsets(total) for name, total in totals.items()}
    taken = {*totals.values(), *(axis for shape in shapes.values() for axis in shape)}
    pool = _pool(definition, taken)
    for name, shape in shapes.items():
        if name not in found and shape and (holds := _holds(definition, name, pool)):
            found[name] = holds
    return found


def _pool(definition: Definition, taken: set[str]) -> str | None:
    """The axis that indices choose along: a cache's first, which nothing else accounts for."""
    firsts = [shape[0] for shape in definition.shapes.values() if shape]
    free = [axis for axis in firsts if axis not in taken and definition.axes[axis] is None]
    return min(free, key=lambda axis: _is_written(definition, axis), default=None)


def _is_written(definition: Definition, axis: str) -> bool:
    return any(axis in (each.shape or ()) for each in definition.outputs.values())


def _holds(definition: Definition, name: str, pool: str | None) -> Contents | None:
    has_pages = "page_size" in definition.axes
    if _LENGTHS.search(name):
        if "last_page" in name and has_pages:
            return Lengths(most="page_size", least=1)
        widths = [shape[-1] for x, shape in definition.shapes.items() if _TABLE.search(x) and shape]
        return Lengths(most=f"{widths[0]}*page_size") if widths and has_pages else None
    if pool and _TABLE.search(name):
        return PageTable(pool)
    if pool and _INDICES.search(name):  # two writes to one slot would race
        return Indices(pool, distinct=_is_written(definition, pool))
    return None


def causal_pair(definition: Definition, contents: Mapping[str, Contents]) -> tuple[str, str] | None:
    """The offsets of queries and of keys, if no sequence may have more queries than keys.

    Its first queries would see nothing, where the references give NaN and kernels zero.
    """
    offsets = sorted(name for name, holds in contents.items() if isinstance(holds, Offsets))
    is_causal = "causal" in f"{definition.name} {definition.description}".lower()
    if is_causal and [name[0] for name in offsets] == ["k", "q"]:
        return offsets[1], offsets[0]
    return None


def sees_keys(queries: Array, keys: Array) -> bool:
    """A sequence without keys is skipped by reference and kernel alike."""
    return bool(((np.diff(queries) <= np.diff(keys)) | (np.diff(keys) == 0)).all())


def numbers_of(definition: Definition) -> Iterator[tuple[str, float | int | bool]]:
    """The usual value of each input that is a Python number."""
    last_axes = (shape[-1] for shape in definition.shapes.values() if shape)
    width = definition.axes.get(next(last_axes, ""))
    for name, each in definition.inputs.items():
        if each.shape is not None:
            continue
        if not is_float(each.dtype):
            yield name, False if each.dtype == "bool" else 0
        elif name in ("scale", "sm_scale", "softmax_scale") and width:
            yield name, float(np.float32(1 / math.sqrt(width)))
        else:
            yield name, 2.0**-17 if name.startswith("eps") else _ANY_FLOAT
