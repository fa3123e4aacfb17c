"""Finds the faults that lie in a user's declaration, so that nothing else is blamed for them."""

import functools
import inspect
import itertools
import math
import traceback
from types import FrameType

import opref
from opconform._data import draw
from opconform._data.declared_cases import sample_case
from opconform._model.case import Case
from opconform._model.excerpts import excerpt
from opref import Operator
from opref.dimensions import Form, Sizes
from opref.dtypes import INTEGERS
from opref.spec import WrongShape

_TRIAL_SIZES = (3, 5, 7, 4, 6, 2)
_MOST_WORK = 1 << 22  # the product of a trial's sizes
_NOT_THE_USERS = frozenset({"opconform", "opref", "numpy", "ml_dtypes"})


@functools.lru_cache(256)
def contradiction(op: Operator) -> str | None:
    """How the function disagrees with the operator's pattern, going by one small call.

    A case cannot always show that: its sizes may be equal, or its outputs empty.
    """
    if op.pattern is None or (sizes := _unequal_sizes(op, op.forms[0])) is None:
        return None
    try:
        case = sample_case(op, "trial", op.forms[0].sample(sizes), op.signatures[0])
        op.evaluate(*draw(case, op, 0))
    except WrongShape as error:
        return _wrong_shape(op, error)
    except Exception:  # the cases will say why the reference fails
        return None
    return None


def reference_fault(error: Exception, op: Operator, case: Case) -> str | None:
    """What to say of an exception, if it came out of the function of a user's declaration."""
    if case.origin.plugin or opref.operators().get(op.name) is op:
        return None
    steps = traceback.walk_tb(error.__traceback__)
    within = list(
        itertools.dropwhile(lambda s: s[0].f_code is not Operator.evaluate.__code__, steps)
    )
    places = [(f.f_code.co_filename, n) for f, n in within if _package(f) not in _NOT_THE_USERS]
    if not within or (not places and _package(within[-1][0]) == "opconform"):
        return None
    if isinstance(error, WrongShape):
        return _wrong_shape(op, error)
    # The last line in the user's own file, and not one in a library that it calls.
    own = [f"{file}:{line}: " for file, line in places if file == places[0][0]]
    raised = f"the reference of {op.name} raised {type(error).__name__}: {excerpt(error)}"
    return f"{own[-1] if own else _definition(op)}{raised}{_advice(error, op, case)}"


def _unequal_sizes(op: Operator, form: Form) -> Sizes | None:
    """Sizes that differ as far as they may, so that two cannot be confused unseen."""
    given = form.usual_given(op.attrs)
    near = dict(zip(form.dimensions, itertools.cycle(_TRIAL_SIZES)))

    def differ(sizes: Sizes) -> bool:
        return len({sizes[name] for name in form.dimensions} - {1}) == len(form.dimensions)

    sizes = form.solve(given, near=near, accepts=differ) or form.solve(given, near=near)
    if sizes is None or any(sizes.get(name, 0) > most for name, most in form.largest.items()):
        return None
    return sizes if math.prod(sizes[name] for name in form.dimensions) <= _MOST_WORK else None


def _wrong_shape(op: Operator, error: WrongShape) -> str:
    return f"{_definition(op)}the declaration of {op.name} contradicts itself: {error}"


def _definition(op: Operator) -> str:
    """Where the function is, to begin a message with. Nothing if a family has wrapped it."""
    function = inspect.unwrap(op.function)
    if not inspect.isfunction(function) or str(function.__module__).startswith("opref."):
        return ""
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}: "


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _advice(error: Exception, op: Operator, case: Case) -> str:
    plain = [
        part.name
        for part, tensor in zip(case.inputs.parts, case.inputs, strict=True)
        if tensor and tensor.dtype in INTEGERS and not (part.holds or part.const)
    ]
    if not (isinstance(error, IndexError) and plain):
        return ""
    remedy = f'declare it, as in Input("{plain[-1]}", holds=Indices("V"))'
    return (
        f"\nIf {' or '.join(dict.fromkeys(plain))} holds indices, offsets or lengths, "
        f"{remedy if op.pattern else 'make them valid with prepare='}."
    )
