"""A row's attributes: the operator's own, and those that give an input its contents."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from opconform._casefiles.cells import dtypes, entries
from opconform._casefiles.columns import ATTRIBUTES
from opconform._casefiles.row import Problem, Row, shown
from opconform._model.dtype_names import NUMBERED
from opconform._model.errors import nearest
from opconform._model.sources import Values
from opref import Operator, Refused
from opref.dtypes import DTYPES, bits, from_bits, is_complex, round_to
from opref.spec import Attr

_COLUMNS = frozenset(ATTRIBUTES)


def given(row: Row) -> dict[str, Any]:
    """All the attribute columns merged, without TTK's internal keys."""
    merged: dict[str, Any] = {}
    for column in row.cells:  # which come in the order of ATTRIBUTES
        if column in _COLUMNS:
            merged |= row.parse(column, entries.attributes)
    return {key: value for key, value in merged.items() if not key.startswith(("!", "#", "@"))}


def sort(row: Row, op: Operator, attrs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split into attributes under the contract's names, and inputs' contents."""
    known = _spellings(op)
    own, contents = {}, {}
    for key, value in attrs.items():
        if key not in known:
            if key not in op.ignored:
                unknown(row, op.name, key, [name for name in known if name not in attrs])
        elif value is None:
            continue
        elif (attr := known[key]) is None:
            contents[key] = value
        elif key == attr.name or attr.name not in attrs:
            own[attr.name] = _checked(attr, value)
    return own, contents


def unknown(row: Row, owner: str, key: str, unset: Iterable[str]) -> None:
    """Refuse an unknown attribute that looks like a slip, and warn of any other.

    Dropping a slip for a real name would silently test the default.
    """
    names = list(unset)
    longer = (name for name in names if len(key) > 2 and name.startswith(key))
    cause = f"{owner} has no attribute {shown(key)}"
    if meant := nearest(key, names) or next(longer, None):
        raise Problem(f"{cause}; did you mean {meant}?", "attributes")
    row.warn("attributes", f"{cause}; it is ignored")


@functools.lru_cache(512)
def _spellings(op: Operator) -> Mapping[str, Attr | None]:
    inputs: dict[str, Attr | None] = {part.name: None for part in op.inputs}
    return inputs | {name: attr for attr in op.attrs for name in (attr.name, *attr.aliases)}


def _checked(attr: Attr, value: Any) -> Any:
    if attr.kind == "dtype" and isinstance(value, str):
        value = dtypes.supported(value, "attributes")
    elif attr.kind == "dtype" and isinstance(value, int) and value in NUMBERED:
        value = dtypes.supported(NUMBERED[value], "attributes")
    try:
        attr.coerce(value)
    except Refused as refused:
        raise Problem(str(refused), "attributes") from None
    return value


def member(name: str, value: Any, index: int, length: int) -> Any:
    """One tensor's share of the contents of a list."""
    if not isinstance(value, tuple):
        return value
    if len(value) not in (1, length):
        raise Problem(f"{len(value)} values for the {length} tensors of {name}", "attributes")
    return value[index % len(value)]


def as_values(name: str, value: Any, dtype: str) -> Values:
    """Contents in the tensor's dtype. The string 'hex:...' gives little-endian bytes, unpacked."""
    try:
        if isinstance(value, str) and value.startswith("hex:"):
            values = np.frombuffer(bytes.fromhex(value[4:]), DTYPES[dtype].numpy)
            return Values(from_bits(bits(values), dtype) if DTYPES[dtype].bits < 8 else values)
        items = np.array(value, object)
        numbers = items.ravel().tolist()
        kinds = int | float | complex if is_complex(dtype) else int | float
        if not all(isinstance(number, kinds) for number in numbers):
            raise ValueError
        if is_complex(dtype):
            return Values(round_to(items.astype(np.complex128), dtype))
        if not DTYPES[dtype].is_integer:
            return Values(round_to(items.astype(np.float64), dtype))
        whole, (least, greatest) = list(map(math.trunc, numbers)), DTYPES[dtype].limits
        if not all(least <= number <= greatest for number in whole):
            raise OverflowError
        return Values(np.array(whole, DTYPES[dtype].numpy).reshape(items.shape))
    except (ValueError, OverflowError):
        cause = f"input {name} needs {dtype} numbers in rows of one length, not {shown(value)}"
        raise Problem(cause, "attributes") from None
