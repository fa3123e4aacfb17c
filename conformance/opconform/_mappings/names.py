"""An operator's other names, and the contracts that such a name stands for."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from opconform._mappings.aclnn import pascal_case
from opconform._mappings.onnx.translation import records as onnx_records
from opconform._mappings.registry import registry
from opconform._mappings.spellings import Vendor
from opconform._model.errors import nearest
from opref import operators

# How a name shows its library. `stem` is what is left without the library's own decoration.
_FORMS = (
    (Vendor.PYTORCH, r"(torch\.ops\.)?aten(\.|::)(?P<stem>\w+)(\.\w+)?"),
    (Vendor.PYTORCH, r"(torch|F|(torch\.)?(nn|Tensor|(nn\.)?functional))\.(?P<stem>\w+)"),
    (Vendor.ACLNN, r"aclnn(?P<stem>\w+?)(GetWorkspaceSize)?"),
    (Vendor.MXNET, r"((mx|mxnet|nd|ndarray|sym|symbol|contrib|_internal)\.)+(?P<stem>\w+)"),
    (Vendor.ONNX, r"onnx(\.|::)(?P<stem>[\w.]+)"),
)
# Who is asked about a name that shows no library, until one knows it. PyTorch comes first, so that
# `sum` is a reduction, although aclnnSum adds a list of tensors.
_PRECEDENCE = ((Vendor.PYTORCH, Vendor.OTHER), (Vendor.ACLNN,), (Vendor.MXNET,), (Vendor.ONNX,))


def other_names(op: str) -> dict[Vendor, list[str]]:
    """What each library calls the bundled operator `op`, leaving out methods and in-place forms."""
    found: dict[Vendor, list[str]] = {}
    for vendor, name, _ in dict.fromkeys(_names_in_records(op)) if op in operators() else ():
        if not name.startswith("aclnnInplace"):
            found.setdefault(vendor, []).append(name)
    return found


def contracts_named(name: str, contracts: Collection[str]) -> list[str]:
    """Those of `contracts` that `name` stands for, whatever its case and underscores.

    A contract's own name, also in CamelCase, stands for that one alone.
    """
    if name in contracts:
        return [name]
    if own := [contract for contract in contracts if pascal_case(contract) == name]:
        return own
    vendor, stem = _split(name)
    if vendor:
        return sorted(_known_to(vendor, stem))
    found = {contract for contract in contracts if _folded(contract) == _folded(name)}
    for vendors in _PRECEDENCE:
        found.update(*(_known_to(each, name) for each in vendors))
        if found:
            break
    return sorted(found)


def name_hint(name: str, contracts: Collection[str]) -> str:
    """As `hint`, among the other names too."""
    vendor, stem = _split(name)
    if vendor:  # by the stems, or a long prefix would make any two names look alike
        close = nearest(stem, _stems()[vendor])
        close = close and close.join(name.rsplit(stem, 1))
    else:
        vendors = (Vendor.ONNX, Vendor.MXNET, Vendor.PYTORCH, Vendor.OTHER)
        others = [known for each in vendors for known in _stems()[each]]
        close = nearest(name, (*others, *contracts))
    return f"; did you mean {close}?" if close else ""


def _split(name: str) -> tuple[Vendor | None, str]:
    for vendor, form in _FORMS:
        if match := re.fullmatch(form, name):
            return vendor, match["stem"]
    return None, name


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _known_to(vendor: Vendor, stem: str) -> set[str]:
    alike = (ops for known, ops in _stems()[vendor].items() if _folded(known) == _folded(stem))
    return set[str]().union(*alike)


@functools.cache
def _stems() -> Mapping[Vendor, Mapping[str, set[str]]]:
    """For each library, the contracts by the stems of its names."""
    stems: dict[Vendor, dict[str, set[str]]] = {vendor: defaultdict(set) for vendor in Vendor}
    for vendor, name, contract in _every_name():
        stems[vendor][_split(name)[1]].add(contract)
        if vendor is Vendor.ONNX:  # also without its domain
            stems[vendor][name.rpartition(".")[2]].add(contract)
    return stems


@functools.cache
def _every_name() -> tuple[tuple[Vendor, str, str], ...]:
    """Each name once, between its library and its contract."""
    return tuple(dict.fromkeys(_names_in_records()))


def _names_in_records(op: str | None = None) -> Iterator[tuple[Vendor, str, str]]:
    known = registry().of_one(op) if op else registry()
    own = [record for record in known.pytorch if not record.borrowed]
    for record in own:
        yield from ((Vendor.PYTORCH, n, record.op) for n in record.names if n.startswith("torch."))
    for record in own:
        yield from ((Vendor.PYTORCH, f"aten.{name}", record.op) for name in record.aten)
    for vendor, records in ((Vendor.ACLNN, known.aclnn), (Vendor.MXNET, known.mxnet)):
        named = (each for each in records if not each.borrowed)
        yield from ((vendor, name, each.op) for each in named for name in each.names)
    yield from ((Vendor.ONNX, each.name, each.op) for each in onnx_records(op))
    for spellings in known.spellings.values():
        yield from ((Vendor.OTHER, name, spellings.op) for name in spellings.other_names)
