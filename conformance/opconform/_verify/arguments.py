"""Checks the arguments of `verify`. A wrong type raises `TypeError`, a wrong value `ValueError`."""

import importlib.util
import numbers
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import opref
from opconform._model.errors import hint
from opconform._suite.catalogue import catalogue
from opconform._verify.subject import Subject
from opref import Operator
from opref.derived import gradient_of

_MOST_SECONDS = 7 * 24 * 3600


def subject_of(
    kernel: Callable[..., Any], op: object, arrays: object, device: object, backward: bool
) -> Subject:
    if isinstance(kernel, Operator | str) and callable(op) and not isinstance(op, Operator):
        raise TypeError("the kernel comes first, and then the operator: verify(kernel, op)")
    if not callable(kernel):
        raise TypeError(f"kernel must be a function, not {_shown(kernel)}")
    operator = _operator(op)
    kind = one_of("arrays", operator.arrays if arrays is None else arrays, ("numpy", "torch"))
    if backward and not (operator.derived and operator.arrays == kind == "torch"):
        raise ValueError(
            "backward=True needs a kernel and a reference that are both written in PyTorch, as in "
            'opconform.reference(function, shapes=..., arrays="torch"). The gradient of a bundled '
            "operator is an operator of its own, such as gelu_grad"
        )
    if kind == "torch" and importlib.util.find_spec("torch") is None:
        raise ValueError('arrays="torch" needs PyTorch, which is not installed')
    place = _device(device, kind)
    if not backward:
        return Subject(kernel, operator, kind, place)
    parameters = _shared_parameters(kernel, operator)
    return Subject(kernel, operator, kind, place, gradient_of(operator, parameters), parameters)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {_shown(value)}")
    if value not in choices:
        allowed = " or ".join(map(repr, choices))
        raise ValueError(f"{name} must be {allowed}, not {value!r}{hint(value, choices)}")
    return value


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {_shown(value)}")


def whole(name: str, value: object, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {_shown(value)}")
    if least is not None and int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"timeout must be a number of seconds, not {_shown(value)}")
    if not 0 < float(value) <= _MOST_SECONDS:
        raise ValueError(f"timeout must be above 0 and within a week, not {value}")
    return float(value)


def path(name: str, value: object) -> str | None:
    if not isinstance(value, str | os.PathLike | None):
        raise TypeError(f"{name} must be the path of a file, not {_shown(value)}")
    return None if value is None else os.fsdecode(value)


def dtype_names(dtypes: object) -> list[str]:
    return [_dtype_name(dtype) for dtype in _several("dtypes", dtypes)]


def case_names(cases: object) -> list[str]:
    """Ids and patterns. A failure of an earlier report stands for its id."""
    names = [getattr(case, "id", case) for case in _several("cases", cases)]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"cases must hold ids or patterns, not {_shown(name)}")
    return list(map(str, names))


def _several(name: str, value: object) -> list[object]:
    """One item may be given without a list. An empty list would select all, which none means."""
    if value is None:
        return []
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not items:
        raise ValueError(f"{name} is empty, so nothing would be tested; None selects all")
    return items


def _dtype_name(dtype: object) -> str:
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        return str(np.dtype(dtype).name)
    raise TypeError(f"dtypes must hold names, or dtypes of numpy or PyTorch, not {_shown(dtype)}")


def _operator(op: object) -> Operator:
    if isinstance(op, Operator):
        return op
    if not isinstance(op, str):
        advice = "; opconform.reference(function, shapes=...) makes one" if callable(op) else ""
        raise TypeError(f"op must be an operator or a bundled one's name, not {_shown(op)}{advice}")
    names = catalogue().named(op)
    if not names:
        raise ValueError(f"there is no bundled operator {op!r}{catalogue().hint(op)}")
    if len(names) > 1:
        raise ValueError(f"{op!r} stands for several operators; choose among {', '.join(names)}")
    return opref.get(names[0])


def _device(device: object, arrays: str) -> str:
    if device is None:
        return "cpu"
    if not (isinstance(device, str) or type(device).__name__ == "device"):
        raise TypeError(f"device must be a str or a torch.device, not {_shown(device)}")
    if not re.fullmatch(r"[a-z]\w*(:\d+)?", name := str(device)):
        raise ValueError(f"device must be like 'cpu', 'cuda' or 'cuda:1', not {name!r}")
    if arrays == "numpy" and name != "cpu":
        raise ValueError(f'device={name!r} needs arrays="torch": numpy arrays lie on the CPU')
    return name


def _shared_parameters(kernel: object, op: Operator) -> tuple[str, ...]:
    """The names of the trainable parameters that the kernel and the reference both have."""
    modules = kernel, getattr(op, "module", None)
    own, due = (dict(getattr(module, "named_parameters", dict)()) for module in modules)
    return tuple(name for name in due if name in own and own[name].requires_grad)


def _shown(value: object) -> str:
    return f"{value!r:.60}"
