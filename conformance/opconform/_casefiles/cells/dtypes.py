"""Dtype and format names as case files spell them."""

import re

from opconform._casefiles.row import Problem, shown
from opconform._model.errors import hint
from opconform._model.result import Status
from opref.dtypes import DTYPES

_ALIASES = {
    "float16": "fp16 f16 half",
    "bfloat16": "bf16 bfp16",
    "float32": "fp32 f32 float",
    "float64": "fp64 f64 double",
    "bool": "",
    "uint1": "u1 s1 int1",
    "hifloat8": "hif8 hifp8",
    "hifloat4": "",
    **{f"int{n}": f"s{n} i{n}" for n in (4, 8, 16, 32, 64)},
    **{f"uint{n}": f"u{n}" for n in (8, 16, 32, 64)},
    **{f"complex{n}": f"c{n}" for n in (32, 64, 128)},
    **{f"float8_{e}": f"fp8_{e} f8_{e}" for e in ("e4m3fn", "e5m2", "e8m0")},
    **{f"float4_{e}": f"fp4_{e} f4_{e} float4_{e}fn fp4_{e}fn f4_{e}fn" for e in ("e2m1", "e1m2")},
}
NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in (name, *aliases.split())}

_LABEL = re.compile("[NCHWDLT]+")
_FRACTAL = re.compile(r"NZ|FRACTAL_\w+")
_BLOCKED = re.compile(r"[NCHWD_1]+C[0O]\w*")
_FORMATS = ("ND", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC", "NC1HWC0", "FRACTAL_NZ", "FRACTAL_Z")


def canonical(name: str, column: str) -> str:
    """The canonical name of a dtype, whether or not the harness has it."""
    found = NAMES.get(name) or NAMES.get(name.strip().lower())
    if found is None:
        raise Problem(f"unknown dtype {shown(name)}{hint(name, NAMES)}", column)
    return found


def supported(name: str, column: str) -> str:
    dtype = canonical(name, column)
    if dtype not in DTYPES:
        raise Problem(f"opconform has no dtype {dtype}", column, Status.UNSUPPORTED)
    return dtype


def is_label(name: str) -> bool:
    """Whether a format only names the axes."""
    return bool(_LABEL.fullmatch(name))


def check_format(name: str, column: str, *, reshaped: bool) -> None:
    """Refuse a format that rearranges the data, as a blocked one does if the shape is changed."""
    upper = name.strip().upper()
    if _FRACTAL.fullmatch(upper) or (reshaped and _BLOCKED.fullmatch(upper)):
        raise Problem(f"opconform has no blocked format {upper[:40]}", column, Status.UNSUPPORTED)
    if not (_LABEL.fullmatch(upper) or _BLOCKED.fullmatch(upper)):
        raise Problem(f"unknown format {shown(name)}{hint(name, _FORMATS)}", column)
