"""Sets a prototype against its contract: which tensor or value each parameter stands for."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from opconform._backends.cfunc import c_types
from opconform._backends.cfunc.expressions import CExpression
from opconform._backends.cfunc.prototypes import CParameter, CPrototype
from opconform._backends.cfunc.tokens import CToken
from opconform._model.errors import hint
from opref import Operator
from opref.dtypes import DTYPES, is_float

COUNTS = ("n", "count", "size", "len", "length")
SIZES = (*COUNTS, "rows", "cols")
_WORKSPACES = ("workspace", "scratch")
_MOST_LISTED = 6


class CBinding:
    """Raises `UsageError` with the place of whatever does not fit.

    Attributes:
        parameters: In order. A tensor has its contract's name, a value its expression, and what
            has neither is a workspace.
        tensors: Those that are inputs or outputs, by name.
        in_place: For each output that takes an input's place, that input.
        returned: The output that the function returns, if any.
        dtypes: Of all those inputs and outputs.
        values: The parameters that are written with `=`, whose names later expressions may use.
        dimensions: The names that stand alone in a tensor's brackets, and get their sizes there.
        settings: What `where` says of attributes and inputs that are not passed.
        queries: What the function is told about its tensors, as (query, tensor, index).
        mentioned: The attributes and inputs that it is given, or that a condition limits.
        by_value: It takes one element of each input, and returns one of the output.
    """

    def __init__(self, prototype: CPrototype, op: Operator) -> None:
        self.prototype, self.op, self.symbol = prototype, op, prototype.symbol
        self._inputs = {part.name: part for part in op.inputs if not part.const}
        self._outputs = {part.name: part for part in op.outputs}
        # A const input, such as a list of axes, is a value to C, as an attribute is.
        self._constants = [*(a.name for a in op.attrs), *(p.name for p in op.inputs if p.const)]
        self.values = {p.name: p.value for p in prototype.parameters if p.value and p.name}
        self.tensors: dict[str, CParameter] = {}
        named = self._with_tensors()
        alone = (d for p in self.tensors.values() for d in p.dimensions if d.kind == "name")
        self.dimensions = {d.token.text for d in alone} - {*self._constants, *self.values}
        self.parameters = self._with_values(named)
        self.settings = {name.text: value for name, value in prototype.settings}
        self.in_place = self._in_place()
        self.returned = self._returned()
        self.by_value = op.elementwise and not any(p.depth for p in self.tensors.values())
        passed = [node for p in self.parameters if p.value for node in p.value.walk()]
        self.queries = {(n.value[0], n.token.text, n.value[1]) for n in passed if n.kind == "query"}
        self.mentioned = self._checked_names()
        self._check_parameters()
        self._check_inputs()
        self.dtypes = self._dtypes()

    @property
    def outputs(self) -> set[str]:
        return self._outputs.keys() & {*self.tensors, *self.in_place, self.returned}

    def is_told(self, tensor: str, *queries: str) -> bool:
        return any(what in queries and name == tensor for what, name, _ in self.queries)

    def _with_tensors(self) -> list[CParameter]:
        """A parameter without a name is the contract's next tensor. One with a name of its own is
        taken only where the contract leaves no choice.
        """
        given = self.prototype.parameters
        by_value = not any(parameter.depth for parameter in given)
        free = [
            [name for name in side if all(name != p.name for p in given)]
            for side in (self._inputs, self._outputs)
        ]
        found = []
        for each in given:
            if not (each.value or each.name in self._constants or _is_workspace(each)):
                if each.name not in (*self._inputs, *self._outputs) and (each.depth or by_value):
                    each = self._as_tensor(each, *free)
                if each.name in (*self._inputs, *self._outputs):
                    self.tensors[each.name] = each
            found.append(each)
        return found

    def _as_tensor(self, each: CParameter, inputs: list[str], outputs: list[str]) -> CParameter:
        untaken = len(inputs) == len(self._inputs) > 0
        reads = each.const or not each.depth or untaken
        free, side = (inputs, self._inputs) if reads else (outputs, self._outputs)
        if untaken and each.depth and not each.const and self._has_const_pointer():
            free, side = outputs, self._outputs  # the destination comes first, as in memcpy
        if free and (not each.name or len(side) == 1) and not self._is_alias(each):
            return replace(each, name=free.pop(0))
        if each.depth and not self._is_alias(each):
            raise self._unknown(each.token, each.name or "this parameter")
        return each

    def _has_const_pointer(self) -> bool:
        return any(p.depth and p.const and not p.value for p in self.prototype.parameters)

    def _is_alias(self, each: CParameter) -> bool:
        return any(each.name in attr.aliases for attr in self.op.attrs)

    def _with_values(self, parameters: list[CParameter]) -> list[CParameter]:
        aliases = {alias: attr.name for attr in self.op.attrs for alias in attr.aliases}
        known = {*self._constants, *self.dimensions, *SIZES}
        unvalued = [p for p in parameters if not (p.value or p.name in self.tensors)]
        integers = [p for p in unvalued if not p.depth and c_types.is_integer(p.dtype)]
        others = [p for p in integers if p.name not in (*self._constants, *aliases)]
        found = []
        for each in parameters:
            if each in unvalued and not _is_workspace(each):
                name = each.name if each.name in known else aliases.get(each.name, "")
                if not name and others == [each] and (self.op.elementwise or not each.name):
                    name = COUNTS[0]  # a lone integer can only be the count
                if not name:
                    raise self._unknown(each.token, each.name or "this parameter", is_value=True)
                each = replace(each, value=CExpression("name", replace(each.token, text=name)))
            found.append(each)
        return found

    def _unknown(self, token: CToken, name: str, *, is_value: bool = False) -> Exception:
        op = self.op
        sides = {
            "inputs": [part.name for part in op.inputs],
            "outputs": list(self._outputs),
            "attributes": [attr.name for attr in op.attrs],
        }
        own = itertools.chain(*sides.values())
        listed = "; ".join(f"{side} {', '.join(names)}" for side, names in sides.items() if names)
        advice = hint(name, [*own, *(SIZES if is_value else ())])
        if longer := [each for each in sides["attributes"] if name[1:] and each.startswith(name)]:
            advice = advice or f"; did you mean {longer[0]}?"
        if is_value and not advice:
            first = next(iter(self.tensors), "x")
            advice = f"; name it in a tensor's brackets, or give it a value, as in = size({first})"
        return token.error(f"{name} is nothing that {op.name} has ({listed}){advice}")

    def _in_place(self) -> dict[str, str]:
        writable = [n for n, p in self.tensors.items() if n in self._inputs and p.depth]
        writable = [name for name in writable if not self.tensors[name].const]
        found: dict[str, str] = {}
        for each in self.parameters:
            if token := each.becomes:
                if token.text not in self._outputs:
                    raise self._unknown(token, f"the output {token.text}")
                if each.name not in writable or token.text in (*self.tensors, *found):
                    cause = "must follow an input that is no const, and name an unbound output"
                    raise token.error(f"'->' {cause}")
                found[token.text] = each.name
        for part in self.op.outputs:
            if part.updates in self.tensors and part.name not in (*self.tensors, *found):
                if part.updates not in writable:
                    cause = f"{self.op.name} updates {part.updates}, so it is a pointer to no const"
                    raise self.tensors[part.updates].token.error(cause)
                found[part.name] = part.updates
        first, spare = self.op.outputs[0].name, [n for n in writable if n not in found.values()]
        if len(spare) == 1 and first not in (*self.tensors, *found) and self._may_work_in_place():
            found[first] = spare[0]
        return found

    def _may_work_in_place(self) -> bool:
        result = self.prototype.result
        if result.depth or result.dtype == c_types.VOID:
            return True
        of_integers = not any(is_float(s.outputs[0]) for s in self.op.signatures)
        return c_types.is_integer(result.dtype) and not of_integers

    def _returned(self) -> str | None:
        """Otherwise an integer that is returned is a status, and a pointer means nothing."""
        result, first = self.prototype.result, self.op.outputs[0].name
        bound = self._outputs.keys() & {*self.tensors, *self.in_place}
        is_value = not result.depth and result.dtype != c_types.VOID
        if is_value and not bound:
            if self.op.elementwise and any(p.depth for p in self.tensors.values()):
                raise result.token.error(f"no parameter of {self.symbol} is the output {first}")
            return first
        if not bound:
            advice = f"; if it works in place, write '-> {first}' after that input"
            raise result.token.error(f"no parameter of {self.symbol} is the output {first}{advice}")
        if is_value and not c_types.is_integer(result.dtype):
            cause = "what it returns is no output and no integer status; write void to ignore it"
            raise result.token.error(cause)
        return None

    def _expressions(self) -> Iterator[tuple[CExpression, set[str]]]:
        """Each with the parameters that it may name: those before it, so there is no cycle."""
        earlier: set[str] = set()
        for each in self.parameters:
            yield from ((d, set(self.values)) for d in each.dimensions)
            if each.value:
                yield each.value, set(earlier)
            earlier |= {each.name} & self.values.keys()
        for stated in (*filter(None, self.settings.values()), *self.prototype.conditions):
            yield stated, earlier

    def _checked_names(self) -> set[str]:
        for token, _ in self.prototype.settings:
            if token.text not in (*self._constants, *self._inputs):
                if token.text in (*self.dimensions, *SIZES):
                    raise token.error(f"compare a size with '==', as in {token.text} == 8")
                raise self._unknown(token, token.text)
        mentioned = set()
        for expression, earlier in self._expressions():
            for node in expression.walk():
                name = node.token.text
                if node.kind == "query":
                    self._check_query(node)
                elif node.kind == "name":
                    if name not in (*self._constants, *self.dimensions, *earlier, *SIZES):
                        raise self._unknown_value(node.token)
                    mentioned.add(name)
        return mentioned

    def _unknown_value(self, token: CToken) -> Exception:
        if token.text in (*self._inputs, *self._outputs):
            return token.error(f"{token.text} is a tensor; for its count write size({token.text})")
        known = [*self._constants, *sorted(self.dimensions), *SIZES]
        advice = hint(token.text, known) or f'; there are {", ".join(known)}, numbers and "text"'
        return token.error(f"{token.text} has no value{advice}")

    def _check_query(self, node: CExpression) -> None:
        (what, index), name = node.value, node.token.text
        if what in ("len", "size") and name in self._constants:
            return
        if name not in (*self._inputs, *self._outputs):
            raise self._unknown(node.token, f"the tensor {name}")
        if what in ("stride", "address") and name not in self.tensors:
            raise node.token.error(f"{name} is not passed, so it has no {what}")
        if what == "stride":
            count = len(self.tensors[name].dimensions)
            if index is None and count > 1:
                raise node.token.error(f"say which stride, as in stride({name}, 0)")
            if index is not None and not -count <= index < count:
                cause = f"{name} is written with {count} dimensions in brackets"
                raise node.token.error(f"{cause}, so it has no stride {index}")

    def _check_parameters(self) -> None:
        result = [self.prototype.result] if self.returned else []
        for each in (*self.parameters, *result):
            part = self._inputs.get(each.name) or self._outputs.get(each.name)
            if not each.depth and c_types.by_value(each.dtype) is None:
                advice = (
                    "; write uint16_t if the function takes its bits, and _f16 or _bf16 in its name"
                )
                cause = f"a {each.dtype} cannot be passed by value"
                raise each.token.error(cause + (advice if DTYPES[each.dtype].bits == 16 else ""))
            if each in result:
                continue
            if not (each.value or part) and not each.dimensions:
                raise each.token.error(f"give its size, as in char {each.name}[4 * n]")
            if part and not each.value and part.many != (each.depth == 2):
                due = "a list, which is an array of pointers" if part.many else "one tensor"
                raise each.token.error(f"{each.name} is {due}")
            if each.name in self._outputs and not each.value and (each.const or not each.depth):
                raise each.token.error(f"the output {each.name} must be a pointer to no const")

    def _check_inputs(self) -> None:
        op, token = self.op, self.prototype.result.token
        given = {*self.tensors, *self.mentioned, *self.settings, *implied_attrs(op)}
        needed = [p.name for p in op.inputs if not p.optional]
        for name in (*needed, *(attr.name for attr in op.attrs if attr.required)):
            if name not in given:
                advice = f"pass it, or end the line with 'where {name} = VALUE' or '= any'"
                raise token.error(f"{self.symbol} is not given {name}: {advice}")
        data = [
            self.tensors[n] for n, p in self._inputs.items() if n in self.tensors and not p.scalar
        ]
        if not op.elementwise and len(data := [each for each in data if each.depth == 1]) > 1:
            for each in data:
                if not (each.dimensions or self.is_told(each.name, "shape", "dim", "size")):
                    raise each.token.error(
                        f"the inputs of {op.name} have shapes of their own, so say which shape the "
                        f"function takes, as in {each.name}[rows][cols] or {each.name}[cols]"
                    )

    def _dtypes(self) -> dict[str, str]:
        """The first reading of the C types that the contract has a signature for."""
        op, result = self.op, self.prototype.result
        choices = {n: c_types.readings(p.dtype, self.symbol) for n, p in self.tensors.items()}
        if self.returned:
            wider = ["bool", "int64", "int32"] if c_types.is_integer(result.dtype) else []
            choices[self.returned] = [*c_types.readings(result.dtype, self.symbol), *wider]
        names = [*(part.name for part in op.inputs), *self._outputs]
        declared = [dict(zip(names, (*s.inputs, *s.outputs), strict=True)) for s in op.signatures]
        for chosen in itertools.product(*choices.values()):
            found = dict(zip(choices, chosen, strict=True))
            found |= {output: found[name] for output, name in self.in_place.items()}
            if not declared or any(found.items() <= each.items() for each in declared):
                return found
        own = ", ".join(f"{name} {each[0]}" for name, each in choices.items())
        known = list(dict.fromkeys(", ".join(each[name] for name in choices) for each in declared))
        listed = "; ".join(known[:_MOST_LISTED]) + ("; ..." if known[_MOST_LISTED:] else "")
        raw = any(each[0] in ("uint16", c_types.VOID) for each in choices.values())
        advice = ". For uint16_t or void, write the dtype: float16, say" if raw else ""
        raise result.token.error(f"{op.name} does not take {own}; it takes {listed}{advice}")


def implied_attrs(op: Operator) -> set[str]:
    """Those that the tensors tell, such as the dtype of a cast or the length of a list."""
    found = {name for signature in op.signatures for name in signature.attrs}
    found |= {attr.name for attr in op.attrs if attr.kind == "dtype"}
    return found | ({"N"} if any(part.many for part in op.inputs) else set())


def _is_workspace(parameter: CParameter) -> bool:
    return parameter.depth == 1 and parameter.name.startswith(_WORKSPACES)
