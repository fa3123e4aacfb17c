"""Which columns there are, and what a header row makes of them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from opconform._casefiles.row import Problem, Unusable, shown
from opconform._model.errors import nearest

ATTRIBUTES = (
    "other_compilation_params",
    "other_runtime_params",
    "attributes",
    *(f"attributes{n}" for n in range(1, 10)),
)
# In the order in which they label a matrix row's cases.
READ = (
    "testcase_name", "op_name", "api_name",
    "input_shapes", "tensor_view_shapes", "input_dtypes", "tensor_dtypes", "layout",
    *ATTRIBUTES, "input_data_ranges", "output_shapes", "output_dtypes", "output_inplace_indexes",
    "input_formats", "output_formats", "input_ori_shapes", "output_ori_shapes",
    "input_strides", "input_offsets", "input_storage_sizes",
    "output_strides", "output_offsets", "output_storage_sizes",
    "tensor_formats", "tensor_storage_shapes", "tensor_view_strides", "tensor_view_offsets",
    "output_tensor_indexes", "scalar_dtypes", "scalar_data_ranges",
    "manual_input_binaries", "manual_tensor_binaries", "manual_golden_binaries",
    "precision_tolerances", "absolute_precision", "is_enabled", "soc_series",
    "input_as_list_distribution", "const_input_indexes", "input_ori_formats", "output_ori_formats",
)  # fmt: skip
_LEGACY = {
    "stc_inputs": "input_shapes",
    "stc_outputs": "output_shapes",
    "stc_ori_inputs": "input_ori_shapes",
    "stc_ori_outputs": "output_ori_shapes",
    **{f"stc_{a}_{b}": f"{a}_{b}" for a in ("input", "output") for b in ("dtypes", "formats")},
    **{f"stc_{a}_ori_formats": f"{a}_ori_formats" for a in ("input", "output")},
    "manual_input_data_binaries": "manual_input_binaries",
    "manual_output_data_binaries": "manual_golden_binaries",
    "stc_input_as_list_distribution": "input_as_list_distribution",
}
_HARMLESS = re.compile(
    r"|remark|priority|network_name|device_ids|batch_(axis|slice_info|seed)|my_rank|golden_api"
    r"|dump_\w+|manual_xpu_binaries|output_shape_unknown_indexes|inplace_input_indexes"
    r"|(stc_)?(in|out)put_ori_(formats|dtypes)|dyn_\w+|stc_op_name|shape_check"
    r"|strict_precision_mode|\w+_list_distribution|manual_(dyn|stc)_build_config"
    # The labels with which CANN's generators of rows say what each one covers.
    r"|(multicore|ub)_tail|ub_cal_num|(full|one)_core|inf_nan|align16|shape_size|empty_tensor"
    r"|[mnk]_feat"
)


def normal(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name[:200]).strip().strip("\ufeff\u200b#' ")
    return re.sub(r"[\s-]+", "_", plain.lower())


def is_header(cells: Sequence[str]) -> bool:
    names = set(map(normal, cells))
    return not names.isdisjoint(("op_name", "api_name")) or len(names.intersection(READ)) > 2


@dataclass
class Header:
    """A header row.

    Attributes:
        read: The position of each column that is read, in the order of `READ`.
        slips: The position of each near miss of a column that is absent, with the error.
        saved: The file is TTK's record of a run.
        ends_in_text: An unquoted comma in the last cell does no harm.
    """

    cells: Sequence[str]
    saved: bool
    ends_in_text: bool
    read: dict[str, int] = field(default_factory=dict)
    spelled: dict[str, str] = field(default_factory=dict)
    slips: list[tuple[int, Problem]] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def read_header(cells: Sequence[str]) -> Header:
    names = list(map(normal, cells))
    last = next(name for name in reversed(names) if name)
    header = Header(cells, "precision_status" in names, _LEGACY.get(last, last) not in READ)
    found: dict[str, int] = {}
    for position, name in enumerate(names):
        if (name in READ or name in _LEGACY) and found.setdefault(name, position) != position:
            raise Problem("the header has this column twice", name)
    written = {new: old for old, new in _LEGACY.items() if old in found}
    written |= {name: name for name in found if name in READ}
    header.spelled = {name: written[name] for name in READ if name in written}
    header.read = {name: found[spelling] for name, spelling in header.spelled.items()}
    for position, name in enumerate(names):
        if isinstance(cell := cells[position], Unusable) and cell.startswith("="):
            header.slips.append((position, Problem(cell.cause, shown(cell).strip("'"))))
            continue
        if name in found or _HARMLESS.fullmatch(name) or header.saved:
            continue
        meant = nearest(name, READ, 0.8) if len(header.unknown) < 100 else None
        cause = f"unknown column; did you mean {meant}?"
        if meant and meant not in written:
            header.slips.append((position, Problem(cause, shown(cells[position]).strip("'"))))
        else:
            header.unknown.append(shown(cells[position]) + (f" (not {meant})" if meant else ""))
    return header
