"""Gives a candidate the reference's weights, and moves those off the defaults that hide faults."""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any

import torch

from opconform._problems.problem import Pairing

_MOST_NAMED = 6


def weights_of(module: torch.nn.Module) -> dict[str, Any]:
    """Its parameters and buffers, and the tensors that are plain attributes. Only floats."""
    found = dict(module.named_parameters()) | dict(module.named_buffers())
    for prefix, part in module.named_modules():
        plain = {name: x for name, x in vars(part).items() if isinstance(x, torch.Tensor)}
        found |= {f"{prefix}.{name}".lstrip("."): x for name, x in plain.items()}
    unique = {id(x): name for name, x in reversed(found.items())}
    return {name: x for name, x in found.items() if unique[id(x)] == name and x.is_floating_point()}


@torch.no_grad()  # type: ignore[untyped-decorator]
def pair(reference: torch.nn.Module, candidate: torch.nn.Module, *, perturbing: bool) -> Pairing:
    """Both were built under one seed. Afterwards each weight that has a partner equals it."""
    due, own = weights_of(reference), weights_of(candidate)
    partners = _partners(due, own)
    lacking = [name for name in due if name not in partners]
    extra = [name for name in own if name not in partners.values()]
    defaults = [name for name in partners if _is_default(reference, name, due[name])]
    notes = []
    if lacking:
        notes.append(
            f"ModelNew has no weight to match Model's {_listed(lacking)}, by name or by value; "
            "it is right only if it draws the same numbers under the same seed"
        )
    if defaults and perturbing and extra:
        notes.append(
            f"{_listed(defaults)} keep their defaults, which can hide a fault, since ModelNew's "
            f"own {_listed(extra)} may have been computed from them"
        )
    perturbed = defaults if perturbing and not extra else []
    if perturbed:
        notes.append(f"moved off their defaults of 0 and 1 in both modules: {_listed(perturbed)}")
    perturb(reference, perturbed)
    for name, partner in partners.items():
        own[partner].copy_(due[name].reshape(own[partner].shape))
    return Pairing(perturbed, notes)


@torch.no_grad()  # type: ignore[untyped-decorator]
def perturb(module: torch.nn.Module, names: Collection[str]) -> None:
    """By up to a half, so that a variance stays positive. The name decides the values."""
    for name, weight in weights_of(module).items():
        if name in names:
            seed = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=4).digest())
            noise = torch.rand(weight.shape, generator=torch.Generator().manual_seed(seed))
            weight += (noise - 0.5).to(weight.dtype)


def _partners(due: dict[str, Any], own: dict[str, Any]) -> dict[str, str]:
    """By name and shape; or else by value, where that and the name's end leave no doubt."""
    partners = {name: name for name in due if name in own and own[name].shape == due[name].shape}
    alone = {name: x for name, x in due.items() if name not in partners}
    free = {name: x for name, x in own.items() if name not in partners}
    for name, weight in alone.items():
        rivals = [other for other, x in alone.items() if _are_equal(x, weight)]
        equal = [other for other, x in free.items() if _are_equal(x, weight)]
        if len(rivals) > 1 or len(equal) > 1:
            ending = name.rpartition(".")[2]
            rivals, equal = ([x for x in names if x.endswith(ending)] for names in (rivals, equal))
        if len(rivals) == len(equal) == 1:
            partners[name] = equal[0]
            del free[equal[0]]
    return partners


def _are_equal(a: Any, b: Any) -> bool:
    is_alike = a.squeeze().shape == b.squeeze().shape
    return is_alike and bool(torch.equal(a.cpu().squeeze().double(), b.cpu().squeeze().double()))


def _is_default(module: torch.nn.Module, name: str, weight: Any) -> bool:
    """Any other buffer or attribute of ones or zeros is a constant of the formula."""
    is_learnt = name in dict(module.named_parameters()) or "running_" in name
    return is_learnt and bool((weight == 0).all() or (weight == 1).all())


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - _MOST_NAMED} more" if len(every) > _MOST_NAMED else ""
    return ", ".join(every[:_MOST_NAMED]) + more
