"""Functions that are named after their operator and dtype, as `relu_f32` is."""

from collections.abc import Container, Iterator

from opconform._backends.cfunc import c_types
from opconform._backends.cfunc.library import PlainLibrary
from opconform._backends.cfunc.prototypes import CPrototype, parse
from opref import Operator
from opref.spec import Signature

_OF_ATTRIBUTES = {"float": "float ", "int": "int ", "bool": "bool ", "str": "const char *"}
_OF_ATTRIBUTES |= {"ints": "const int64_t *", "floats": "const float *"}


def operator_named_by(symbol: str) -> str:
    stem, _, suffix = symbol.rpartition("_")
    return stem if suffix in c_types.SUFFIXES else symbol


def assumed(op: Operator, library: PlainLibrary, bound: Container[str]) -> Iterator[CPrototype]:
    """Prototypes for the functions that need no binding, since there is one obvious way to write
    them: the inputs, the output and a count. An attribute could stand anywhere, in any type.
    """
    unusual = any(p.optional or p.many or p.const or p.scalar for p in op.inputs)
    if op.elementwise and len(op.outputs) == 1 and not (op.attrs or unusual):
        for line in likely_lines(op, library, bound):
            yield from parse(line, "the assumed binding").prototypes


def likely_lines(op: Operator, library: PlainLibrary, bound: Container[str] = ()) -> Iterator[str]:
    """For each function with such a name that is not `bound`, a first draft of its binding."""
    for suffix, written in c_types.SUFFIXES.items():
        symbol = f"{op.name}_{suffix}"
        if symbol not in bound and library.has(symbol):
            dtype = c_types.dtype_of([written])
            fitting = (s for s in op.signatures if dtype in s.inputs)
            best = max(fitting, key=lambda s: (*s.inputs, *s.outputs).count(dtype), default=None)
            if best:
                yield f"{op.name}: void {symbol}({', '.join(_parameters(op, best))})"


def _parameters(op: Operator, signature: Signature) -> Iterator[str]:
    for part, dtype in zip(op.inputs, signature.inputs, strict=True):
        if not part.optional:
            yield f"const {_written(dtype)} *{'*' if part.many else ''}{part.name}"
    for output, dtype in zip(op.outputs, signature.outputs, strict=True):
        if not (output.optional or output.updates):
            yield f"{_written(dtype)} *{'*' if output.many else ''}{output.name}"
    yield "size_t n" if op.elementwise else "size_t rows, size_t cols"
    for attr in op.attrs:
        if attr.kind == "float" or (attr.required and attr.kind in _OF_ATTRIBUTES):
            yield _OF_ATTRIBUTES[attr.kind] + attr.name


def _written(dtype: str) -> str:
    usual = {"float32": "float", "float64": "double"}
    return usual.get(dtype, f"{dtype}_t" if "int" in dtype else dtype)
