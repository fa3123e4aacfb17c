"""Resizing and sampling."""

from functools import partial
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

# ATen's operators for one to three axes, by the convention and the pick, or by the filter.
_NEAREST = {
    ("asymmetric", "floor"): [f"upsample_nearest{n}d" for n in (1, 2, 3)],
    ("half_pixel", "round_prefer_ceil"): [f"_upsample_nearest_exact{n}d" for n in (1, 2, 3)],
}
_BLENDS = {
    ("linear", False): ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"],
    ("linear", True): ["", "_upsample_bilinear2d_aa", ""],
    ("cubic", False): ["", "upsample_bicubic2d", ""],
    ("cubic", True): ["", "_upsample_bicubic2d_aa", ""],
}
_UPSAMPLES = [
    name for table in (_NEAREST, _BLENDS) for row in table.values() for name in row if name
]


def _resize(torch: Torch, x: TorchTensor, *, out: TorchTensor, **attrs: Any) -> Prepared:
    rank, size = x.ndim - 2, list(out.shape[2:])
    listed = attrs["sizes"] or attrs["scales"]
    is_usual = 1 <= rank == len(listed) <= 3 and not attrs["axes"] and x.shape[1]
    need(is_usual, "resizes the one to three axes after some channels")
    need(attrs["keep_aspect_ratio_policy"] == "stretch", "keeps no aspect ratio")
    convention, smooths = attrs["coordinate_transformation_mode"], attrs["antialias"]
    if convention == "pytorch_half_pixel" and 1 not in size:
        convention = "half_pixel"
    if attrs["mode"] == "nearest":
        names = _NEAREST.get((convention, attrs["nearest_mode"]))
        need(names, "has no such pick of the nearest pixel")
        assert names
        return partial(getattr(torch.ops.aten, names[rank - 1]), x, size, *attrs["scales"])
    corners, name = convention == "align_corners", _BLENDS[attrs["mode"], smooths][rank - 1]
    need(convention == "half_pixel" or (corners and not smooths), "has no blend in this convention")
    need(name, "has this filter for two axes only")
    is_plain_linear = attrs["mode"] == "linear" and not smooths
    need(
        is_plain_linear or attrs["exclude_outside"] == smooths, "drops taps just if it antialiases"
    )
    slope = -0.5 if smooths else -0.75
    need(attrs["mode"] == "linear" or attrs["cubic_coeff_a"] == slope, "cannot set cubic_coeff_a")
    return partial(getattr(torch.ops.aten, name), x, size, corners, *attrs["scales"])


def _grid_sample(
    torch: Torch,
    x: TorchTensor,
    grid: TorchTensor,
    *,
    mode: str,
    padding_mode: str,
    align_corners: bool,
) -> Prepared:
    need(mode != "bicubic" or x.ndim == 4, "has the cubic filter for two axes only")
    codes = (
        ("bilinear", "nearest", "bicubic").index(mode),
        ("zeros", "border", "reflection").index(padding_mode),
    )
    return partial(
        getattr(torch.ops.aten, f"grid_sampler_{x.ndim - 2}d"), x, grid, *codes, align_corners
    )


def _affine_grid(torch: Torch, theta: TorchTensor, *, size: Any, align_corners: bool) -> Prepared:
    need(len(theta), "makes no grid for an empty batch")
    whole = [len(theta), 1, *size[-theta.shape[1] :]]
    return partial(torch.ops.aten.affine_grid_generator, theta, whole, align_corners)


SPELLINGS = [
    Spellings(
        "resize",
        TorchFunction(
            "torch.nn.functional.interpolate", aten=_UPSAMPLES, rows=False, respell=_resize
        ),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "grid_sample",
        TorchFunction(
            "torch.nn.functional.grid_sample",
            aten=["grid_sampler_2d", "grid_sampler_3d"],
            respell=_grid_sample,
        ),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "affine_grid",
        TorchFunction(
            "torch.nn.functional.affine_grid", aten=["affine_grid_generator"], respell=_affine_grid
        ),
        not_in=[Vendor.ACLNN],
    ),
    Spellings("roi_align", not_in=NEITHER),
    Spellings("non_max_suppression", not_in=NEITHER, other_names=["nms"]),
]
