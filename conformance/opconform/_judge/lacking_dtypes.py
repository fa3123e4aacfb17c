"""Tells a dtype that a library lacks from a call that it wrongly refuses, if one status means both.

Once a case is refused, the same function gets some plain calls with the same dtypes. If it refuses
those too, it lacks the dtypes. The case itself always runs first, so that its verdict does not
depend on which cases a worker had before.
"""

from collections.abc import Iterable
from dataclasses import replace

from opconform._backends.base import Backend, Rejected, Unsupported
from opconform._backends.host_code import HasHostCode, Refuser
from opconform._data.sample import rng_for, sample, sized
from opconform._judge.guarded_call import GuardedCall
from opconform._judge.optional_dtypes import plain_calls, signature_of
from opconform._memory.poison import NAN
from opconform._model.case import Case
from opconform._model.excerpts import excerpt
from opconform._model.tensor import first_dtypes
from opref import Operator

# The attribute of a backend that keeps its answers, for as long as it lives.
_ANSWERS = "_lacking_dtype_answers"
# The usual plain calls are whole tiles, which a function with a wrong limit may all refuse.
_TINY = ((1,), (3,), (1, 1), (2, 3))


def admit_refusal(case: Case, op: Operator, backend: Backend, refusal: object) -> None:
    """Raise `Unsupported` if the case's clean refusal comes from its dtypes alone."""
    if not (isinstance(backend, HasHostCode) and isinstance(refusal, Rejected)):
        return
    if (refuser := backend.refuser(refusal)) is None:
        return
    inputs, outputs = first_dtypes(case.inputs), first_dtypes(case.outputs)
    answers = vars(backend).setdefault(_ANSWERS, {})
    of_row = repr(case.api_row and (case.api_row.scalar_dtypes, case.api_row.formats))
    key = op.name, refuser.function, tuple(inputs), tuple(outputs), of_row
    if key not in answers:
        answers[key] = _plain_refusals(case, op, backend, refuser)
    dtypes = f"{_listed(inputs)} -> {_listed(outputs)}"
    if answers[key]:
        cause = f"{refuser.function} refuses even the plainest call of {dtypes}"
        raise Unsupported(f"{cause}: {answers[key][0]}")
    # Nothing tells what a plain call of a golden plug-in's function would be.
    if answers[key] is not None and refuser.blames_dtype and not case.conditions.refusal:
        raise Unsupported(f"{refuser.function} lacks {dtypes}: {excerpt(refusal)}")


def _plain_refusals(
    case: Case, op: Operator, backend: HasHostCode, refuser: Refuser
) -> list[str] | None:
    """The words of each refusal, or None if some plain call is answered in another way."""
    signature = None if case.origin.plugin else signature_of(case, op)
    row = case.api_row and replace(case.api_row, unmapped={})  # the row's modes are not plain
    words = []
    for plain in plain_calls(case, op, signature, _TINY) if signature else ():
        if not _has_dtypes_of(plain, case):
            continue
        plain = plain.with_origin(api=refuser.function, api_row=row)
        drawn = sample(plain, op, rng_for(plain.id, 0))
        guarded = GuardedCall(sized(plain, drawn), op, drawn.call.attrs, drawn.inputs)
        outcome = guarded.run(backend, NAN)
        if isinstance(outcome.refusal, Unsupported):  # this function cannot make that call
            continue
        if outcome.findings or not outcome.refusal or not backend.refuser(outcome.refusal):
            return None
        words.append(excerpt(outcome.refusal))
    return words


def _has_dtypes_of(plain: Case, case: Case) -> bool:
    """A call that leaves out the one float32 weight beside float16 data is no test of that mix."""
    own, given = first_dtypes(plain.inputs), first_dtypes(case.inputs)
    return all(dtype in (None, mine, own[0]) for mine, dtype in zip(own, given, strict=True))


def _listed(dtypes: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, dtypes)))
