"""Calls that the contract forbids, which a library must answer with the contract's status."""

from collections.abc import Iterator

from opconform._data import plan
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opref import Refused
from opref.spec import MAX_RANK

# The least likely first, since a library may well take more float and integer types.
_ODD_DTYPES = ("bool", "uint16", "float8_e5m2", "float32")
_INVALID = Refused("").status


def calls(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for valid in builder.call(builder.main, builder.shape):
        for draft in _spoiled(valid):
            try:
                plan(draft.case, builder.op)
            except Refused as refusal:
                yield draft.under(refusal=(refusal.status, str(refusal)))
        out, position = valid.case.outputs[0], len(valid.case.inputs)
        if 0 not in valid.case.aliases:
            longer = (*out.shape[:-1], out.shape[-1] + 1) if out.shape else (2,)
            reason = f"the output has the shape {longer}, not {out.shape}"
            draft = valid.changed("out-shape", {position: {"shape": longer}})
            yield draft.under(refusal=(_INVALID, reason))


def _spoiled(valid: ProbeDraft) -> Iterator[ProbeDraft]:
    """Calls with one thing changed. The contract decides which of them are invalid."""
    op, case = valid.op, valid.case
    for x in valid.operands[:8]:
        if x.part and not x.written:
            inputs = case.inputs.like(
                None if i == x.position else t for i, t in enumerate(case.inputs)
            )
            yield valid.but(f"{x.name}-null", inputs=inputs)
        taken = {dtype for s in op.signatures for dtype in (*s.inputs, *s.outputs)}
        odd = [dtype for dtype in _ODD_DTYPES if dtype != x.tensor.dtype]
        dtype = next((dtype for dtype in odd if dtype not in taken), odd[0])
        yield valid.changed(f"{x.name}-dtype", {x.position: {"dtype": dtype}})
    for x in valid.data[1:4]:
        shape = tuple(n + 1 for n in x.tensor.shape)
        yield valid.changed(f"{x.name}-shape", {x.position: {"shape": shape}})
    deep = {
        x.position: {"shape": (1,) * (MAX_RANK + 1 - len(x.tensor.shape)) + x.tensor.shape}
        for x in valid.operands
        if not (x.part and x.part.scalar)
    }
    yield valid.changed(f"rank-{MAX_RANK + 1}", deep)
    for i, refusal in enumerate(op.refusals):
        yield valid.but(f"attributes{i}", attrs={**case.attrs, **refusal.example})
