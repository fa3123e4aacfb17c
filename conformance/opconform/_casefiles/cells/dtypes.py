"""Dtype and format names as case files spell them."""

import re

from opconform._casefiles.row import Problem, shown
from opconform._model.dtype_names import NAMES
from opconform._model.errors import hint
from opconform._model.result import Status
from opref.dtypes import DTYPES

_LABEL = re.compile("[NCHWDLT]+")
_FRACTAL = re.compile(r"NZ|FRACTAL_\w+")
_BLOCKED = re.compile(r"[NCHWD_1]+C[0O]\w*")
_FORMATS = ("ND", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC", "NC1HWC0", "FRACTAL_NZ", "FRACTAL_Z")


def canonical(name: str, column: str) -> str:
    """The canonical name of a dtype, whether or not the harness has it."""
    found = NAMES.get(name) or NAMES.get(name.strip().lower().removeprefix("torch."))
    if found is None:
        family = " or ".join(each for each in DTYPES if each.startswith(f"{name}_"))
        advice = f"; did you mean {family}?" if family else hint(name, NAMES)
        raise Problem(f"unknown dtype {shown(name)}{advice}", column)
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
