"""Finds out whether a backend takes the dtypes of an optional signature at all.

A library that was written before a contract had them refuses them in whatever way it refuses an
invalid call. So it is first given a few plain calls. If it refuses them all, it lacks the dtypes.
If it takes any, each of its cases is judged like any other.
"""

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from opconform._backends.base import (
    Ability,
    Backend,
    Faulted,
    Inapplicable,
    TakesEncoded,
    Unsupported,
)
from opconform._data.declared_cases import sample_case
from opconform._data.sample import Drawn, rng_for, sample, sized
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.buffers import NoRoom
from opconform._memory.poison import NAN
from opconform._model.case import Case
from opconform._model.excerpts import excerpt
from opconform._model.tensor import first_dtypes
from opref import Operator, Refused
from opref.dtypes import Array, Shape, components, holds_complex, widen
from opref.spec import Signature

_SHAPES = ((16, 32), (64,), (2, 16, 32), (2, 3, 16, 32))
_VOLUME = (2, 3, 4, 8, 16)  # for an operator that takes none of those
_MOST_CALLS_PER_SHAPE = 12
# The attribute of a backend that keeps its answers, for as long as it lives.
_ANSWERS = "_optional_dtype_answers"


def admit_dtypes(case: Case, op: Operator, backend: Backend, kernel: str) -> None:
    """Raise `Unsupported` if the case needs an optional signature that the kernel lacks.

    No profile has to declare that, unless a row asks for the dtypes.
    """
    signature = optional_signature(case, op)
    if signature is None or case.conditions.refusal or Ability.ROWS_ONLY in backend.abilities:
        return
    answers = vars(backend).setdefault(_ANSWERS, {})
    key = op.name, kernel, case.api, signature.inputs, signature.outputs
    if key not in answers:
        answers[key] = _refusal_of_all(plain_calls(case, op, signature), op, backend)
    if (refusal := answers[key]) is not None:
        if case.file and (reason := backend.lacks(op)):  # then the dtypes are beside the point
            raise Unsupported(reason)
        required = {dtype for s in op.signatures if not s.optional for dtype in s.inputs}
        dtypes = [dtype for dtype in signature.inputs if dtype not in required] or signature.inputs
        raise (Unsupported if case.file else Inapplicable)(
            f"{', '.join(dict.fromkeys(dtypes))} is optional for {op.name}, and the backend takes "
            f"no plain call with it: {refusal}"
        )


def optional_signature(case: Case, op: Operator) -> Signature | None:
    """The signature that the case has, if that is an optional one."""
    if not op.signatures or not op.signatures[-1].optional:
        return None
    signature = signature_of(case, op)
    return signature if signature and signature.optional else None


def signature_of(case: Case, op: Operator) -> Signature | None:
    given = (*first_dtypes(case.inputs), *first_dtypes(case.outputs))
    for signature in op.signatures:
        pairs = zip(given, (*signature.inputs, *signature.outputs), strict=True)
        if all(dtype in (None, declared) for dtype, declared in pairs):
            return signature
    return None


def plain_calls(
    case: Case, op: Operator, signature: Signature, also: Sequence[Shape] = ()
) -> Iterator[Case]:
    """Small dense calls. There are several, since a backend may refuse one for another reason."""
    samples = [x for shape in _SHAPES for x in list(op.arrange(shape))[:_MOST_CALLS_PER_SHAPE]]
    samples = samples or list(op.arrange(_VOLUME))[:_MOST_CALLS_PER_SHAPE]
    samples += [x for shape in also for x in itertools.islice(op.arrange(shape), 2)]
    # A pattern's own calls have nearly all of its optional inputs, and its first form may not.
    for form in op.forms[:1] if op.pattern else ():
        if (sizes := form.solve(form.usual_given(op.attrs))) is not None:
            samples.append(form.sample(sizes))
    for arranged in samples:
        with contextlib.suppress(Refused):
            plain = sample_case(op, op.name, arranged, signature, omit=case.outputs.omitted)
            yield plain.with_origin(api=case.api, api_row=case.api_row)


def _refusal_of_all(cases: Iterator[Case], op: Operator, backend: Backend) -> str | None:
    """The words of the first refusal, or None unless every call is refused."""
    first = None
    for case in cases:
        if (refusal := _refusal(case, op, backend)) is None:
            return None
        first = first or refusal
    return first


def _refusal(case: Case, op: Operator, backend: Backend) -> str | None:
    """None if the call is taken. A refusal that damages memory or traps a device is not one."""
    if not isinstance(backend, TakesEncoded) and any(t.is_encoded for t in case.tensors):
        return "the backend takes no packed tensors"
    drawn = sample(case, op, rng_for(case.id, 0))
    guarded = GuardedCall(sized(case, drawn), op, drawn.call.attrs, drawn.inputs)
    try:
        backend.admit(case)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Casting complex values to real")
            outcome = guarded.run(backend, NAN)
            if not (outcome.refusal or outcome.findings) and _is_real(guarded, drawn, backend):
                return "it discards the imaginary parts"
    except (NoRoom, Faulted):
        return None
    except Unsupported as reason:
        return excerpt(reason)
    except Exception as error:  # such as the KeyError from a backend's own table of dtypes
        return f"{type(error).__name__}: {excerpt(error)}"
    if outcome.refusal is None or outcome.findings or isinstance(outcome.refusal, Faulted):
        return None
    return excerpt(outcome.refusal)


def _is_real(guarded: GuardedCall, drawn: Drawn, backend: Backend) -> bool:
    """Whether the imaginary parts matter to the contract alone, as when a kernel casts to float.

    Such a kernel is about right for real numbers, which one that gives only zeros is not.
    """
    if not any(map(holds_complex, drawn.inputs)):
        return False

    def results(*, equal: bool, imaginary: bool) -> tuple[list[Array], list[Array]]:
        inputs = drawn.inputs.like(_changed(x, equal, imaginary) for x in drawn.inputs)
        guarded.load(drawn.call.attrs, inputs)
        got = [y.copy() for y in guarded.run(backend, NAN).outputs]
        due = drawn.op.evaluate(drawn.call, inputs)
        return got, [np.where(each.unspecified, np.nan, each.value) for each in due]

    both = results(equal=True, imaginary=True)
    real = results(equal=True, imaginary=False)
    if not _same(both[0], real[0]) or _same(both[1], real[1]):
        return False
    trials = (real, results(equal=False, imaginary=False))
    return all(_is_near(*pair) for got, due in trials for pair in zip(got, due, strict=False))


def _changed(x: Array | None, equal: bool, imaginary: bool) -> Array | None:
    if x is None or not holds_complex(x):
        return x
    parts = components(x := x.copy())
    if equal:  # so that a comparison turns on the imaginary parts
        parts[..., 0] = 1
    if not imaginary:
        parts[..., 1] = 0
    return x


def _same(some: list[Array], others: list[Array]) -> bool:
    return [x.tobytes() for x in some] == [x.tobytes() for x in others]


@np.errstate(all="ignore")
def _is_near(got: Array, due: Array) -> bool:
    """Where `due` is finite, and loosely enough for a kernel that computes in 16 bits."""
    known = np.isfinite(due)
    errors = np.abs(widen(got)[known] - due[known])
    return bool(np.all(errors <= np.abs(due[known]).max(initial=0) / 4))
