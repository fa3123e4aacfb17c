"""Reads and validates an expectations file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from opconform._expectations.call_features import Layouts
from opconform._expectations.device_keys import dense_items, overhang
from opconform._expectations.document import Document, TomlNode
from opconform._expectations.known import KnownFailure
from opconform._expectations.lack_keys import LACK_KEYS, read_lack
from opconform._expectations.shipped import shipped
from opconform._expectations.symptom_keys import SYMPTOM_KEYS, size, symptoms, tolerations
from opconform._expectations.values import (
    as_list,
    dtype_names,
    patterns,
    tensor_side,
)
from opconform._expectations.wide_budgets import admitting_zero
from opconform._model.causes import CLASSES
from opconform._model.dtype_names import NAMES
from opconform._model.errors import hint
from opconform._model.profile.declared import SIXTEEN_BITS, Approximation, Choice, Profile
from opconform._model.profile.failures import CRASH_KINDS, KINDS, Budget, FailureDescription
from opconform._model.profile.lacks import LAYOUTS, Lack
from opconform._model.profile.patterns import Patterns
from opconform._model.profile.scope import Scope
from opconform._model.result import Status
from opref import Operator
from opref.dtypes import FLOATS, is_float

FORMAT = 1
_KINDS_OF_STATUS = {
    "fail": [k for k in KINDS if k not in CRASH_KINDS],
    **{k: [k] for k in CRASH_KINDS},
}
_NOT_THE_BACKEND = {Status.ERROR, Status.INVALID, Status.UNKNOWN_OP, "harness", "plugin"}
_TRAITS = (
    *("lacks", "refuses_empty", "flushes_subnormals", "arithmetic_in_own_dtype"),
    *("approximate", "variant", "tolerate", "atomic_sums", "sums_in_own_dtype"),
    *("refuses", "dense_only", "padding", "reads_past_end", "saturates", "note"),
)
# Under `extends` these add to the shipped profile's, and any other key replaces it.
_ADDED_UP = ("lacks", "refuses", "dense_only")
_BUDGETS = ("max_ulp", "max_abs")
_NARROWING = (
    *("cases", "dtype", "layout", "size", "kind", "status", "cause"),
    *(*_BUDGETS, "message", *SYMPTOM_KEYS),
)
_APPROXIMATE_BY = ("ulp", "absolute", "relative")


class Reader:
    """Turns the file's tables into a profile and known failures, or raises `UsageError`.

    With `plugins`, unknown operators are allowed, since a golden plug-in may supply them.
    """

    def __init__(self, root: TomlNode, operators: Mapping[str, Operator], *, plugins: bool) -> None:
        self._root, self._operators, self._plugins = root, operators, plugins
        self.warnings: list[str] = []
        version = root["format"]
        if version.given and (type(version.value) is not int or version.value != FORMAT):
            raise version.error(f"has format {version.value!r:.40}; this release reads {FORMAT}")
        root.table((), ("format", "extends", "suite", "profile", "known"))
        if not version.given:
            raise root.error(f"an expectations file starts with: format = {FORMAT}")
        own = root["profile"].table((), _TRAITS)
        self._layers = [*_extended(root), own]
        # For each key, the last file that has it.
        self._profile = {key: own[key] for key in _TRAITS} | {
            key: layer[key] for layer in self._layers for key in _TRAITS if layer[key].given
        }

    @property
    def digest(self) -> str:
        return "+".join(layer.document.digest for layer in self._layers)

    def as_written(self) -> dict[str, Any]:
        """The `[profile]` table, together with the one that it extends."""
        merged: dict[str, Any] = {}
        for layer in self._layers:
            for key, value in (layer.value or {}).items():
                adds = key in _ADDED_UP and key in merged
                merged[key] = [*as_list(merged[key]), *as_list(value)] if adds else value
        return merged

    def suite(self) -> list[Path]:
        node = self._root["suite"]
        paths = {text: node.document.path.parent / text for text in node.texts()}
        for text, path in paths.items():
            if not path.exists():
                raise node.error(f"{path}: no such file or folder", text)
        return list(paths.values())

    def lacks(self) -> Iterator[Lack]:
        read = partial(read_lack, operators=self._operators, ops_of=self._ops, root=self._root)
        for layer in self._layers:
            for key in ("lacks", "refuses"):
                for entry in layer[key].tables((), LACK_KEYS):
                    yield read(entry, tried=key == "refuses")
            for item in dense_items(layer["dense_only"]):
                entry = replace(item, value=item.value | {"layout": "non-contiguous"})
                yield read(entry, tried=False)

    def profile(self, soc: str | None) -> Profile:
        flushing = self._floats("flushes_subnormals", "subnormals", (*FLOATS, "float64"))
        saturating = self._floats("saturates", "infinity", FLOATS)
        return Profile(
            tuple(lack for lack in self.lacks() if lack.holds_on(soc)),
            self._all_or_some("refuses_empty"),
            flushing.dtypes,
            tuple(self._approximations()),
            tuple(self._choices()),
            self._own_dtype(),
            tolerations=tuple(tolerations(self._profile["tolerate"], self._operators, self._scope)),
            flushing_ops=flushing.ops,
            atomic_sums=self._all_or_some("atomic_sums"),
            own_sums=self._all_or_some("sums_in_own_dtype"),
            padding=overhang(self._profile["padding"], self._ops),
            reads_past_end=overhang(self._profile["reads_past_end"], self._ops),
            saturates=saturating if saturating.dtypes else None,
            note=" ".join(self._profile["note"].text().split()),
        )

    def known(self) -> Iterator[KnownFailure]:
        optional = (*_NARROWING, "except", "tensors", "sometimes", "example")
        for entry in self._root["known"].tables(("op", "reason"), optional):
            scope = self._scope(entry)
            description = FailureDescription(
                str(entry.document.path),
                entry.line,
                " ".join(entry["reason"].text().split()),
                _kinds(entry),
                entry["kind"].given,
                entry["cause"].among(CLASSES, "cause"),
                Budget(*(entry[key].number() for key in _BUDGETS)),
                patterns(entry["message"], "message"),
                symptoms(entry, [self._operators[x] for x in scope.ops if x in self._operators]),
            )
            if entry["tensors"].given and not entry["layout"].given:
                raise entry["tensors"].error("tensors says which have the layout: give one")
            known = KnownFailure(
                scope,
                Patterns(entry["cases"].texts()),
                Patterns(entry["except"].texts()),
                description,
                entry["sometimes"].flag(),
                Layouts(entry["layout"].among(LAYOUTS, "layout"), tensor_side(entry)),
                size(entry["size"], self._operators),
                entry["example"].texts(),
            )
            self._warn_if_too_wide(entry, _BUDGETS, known.scope, description.budget)
            if not any(entry[key].given for key in _NARROWING):
                raise entry.error(f"this entry is too broad: give one of {', '.join(_NARROWING)}")
            picked = known.cases.exact or known.examples or known.layouts.names or known.size
            bounded = description.specific or picked
            if known.sometimes and not (entry["kind"].given and bounded):
                raise entry["sometimes"].error(
                    "an entry that may pass could hide other failures, so it needs a kind, and "
                    "also a cause, a symptom, a budget such as max_ulp, a message, a layout, "
                    "a size, an example or cases without *"
                )
            yield known

    def _all_or_some(self, key: str) -> Scope | None:
        """The operators under a key that takes true, false or their names."""
        node = self._profile[key]
        if _lists(node):
            return Scope(self._ops(node)) if node.value else None
        return Scope() if node.value is True else None

    def _floats(self, key: str, noun: str, every: Sequence[str]) -> Scope:
        """Here no dtypes means none, and `true` means `every`."""
        node, ops = self._profile[key], tuple[str, ...]()
        if isinstance(node.value, dict) and node.value:
            node.table((), ("op", "dtype", "reason"))["reason"].text()
            ops, node = self._ops(node["op"]), node["dtype"]
            node = node if node.given else replace(node, value=True)
        if not _lists(node):
            return Scope(ops, tuple(every) if node.value else ())
        for dtype in dtype_names(node):
            if not is_float(dtype):
                raise node.error(f"{dtype} has no {noun}", dtype)
        return Scope(ops, dtype_names(node))

    def _own_dtype(self) -> Scope | None:
        node = self._profile["arithmetic_in_own_dtype"]
        if isinstance(node.value, bool | None):
            return Scope((), SIXTEEN_BITS) if node.value else None
        if not (isinstance(node.value, dict) and node.value):
            example = '{ op = ["gelu", "mish"], dtype = "float16" }'
            raise node.error(f"{node.name} must be true, false or a table such as {example}")
        node.table((), ("op", "dtype", "reason"))["reason"].text()
        scope = self._scope(node)
        for word in node["dtype"].texts():
            if NAMES.get(word, word) not in SIXTEEN_BITS:
                raise node["dtype"].error(f"{node.name} is for float16 and bfloat16 only", word)
        return Scope(scope.ops, scope.dtypes or SIXTEEN_BITS)

    def _approximations(self) -> Iterator[Approximation]:
        scopes: dict[int, Scope] = {}
        node = self._profile["approximate"]
        for entry in node.tables(("op", "reason"), ("dtype", *_APPROXIMATE_BY)):
            entry["reason"].text()
            if not any(entry[key].given for key in _APPROXIMATE_BY):
                raise entry.error("this entry needs a budget: ulp, absolute or relative")
            scope = self._scope(entry)
            _claim(entry, scope, scopes)
            budget = Budget(*(entry[key].number() for key in _APPROXIMATE_BY))
            self._warn_if_too_wide(entry, _APPROXIMATE_BY, scope, budget)
            yield Approximation(scope, budget)

    def _warn_if_too_wide(
        self, entry: TomlNode, keys: Sequence[str], scope: Scope, budget: Budget
    ) -> None:
        declared = (self._operators[name] for name in scope.ops if name in self._operators)
        found = {op.name: admitting_zero(budget, op, scope) for op in declared if budget}
        if ops := [name for name, dtypes in found.items() if dtypes]:
            dtypes = ", ".join(dict.fromkeys(dtype for name in ops for dtype in found[name]))
            line = next(entry[key].line for key in keys if entry[key].given)
            self.warnings.append(
                f"{entry.document.path}:{line}: warning: an error of {budget} admits zero in place "
                f"of the results of {', '.join(ops)} in {dtypes}; narrow the entry by dtype, or "
                f"give it a smaller {' or '.join(key for key in keys if entry[key].given)}"
            )

    def _choices(self) -> Iterator[Choice]:
        scopes: dict[int, Scope] = {}
        optional = ("op", "dtype", "or_contract", "reason")
        for entry in self._profile["variant"].tables(("name",), optional):
            entry["reason"].text()
            name, or_contract = entry["name"].text(), entry["or_contract"].flag()
            scope = self._scope(entry)
            if not scope.ops:
                scope = replace(scope, ops=self._with_variant(entry["name"]))
            if not or_contract:
                _claim(entry, scope, scopes)
            for op in scope.ops:
                variants = self._operators[op].variants if op in self._operators else ()
                entry["name"].among([variant.name for variant in variants], f"variant of {op}:")
            yield Choice(scope, name, or_contract)

    def _with_variant(self, node: TomlNode) -> tuple[str, ...]:
        """The operators that have the variant that `node` names."""
        pairs = [(op.name, each.name) for op in self._operators.values() for each in op.variants]
        node.among({variant for _, variant in pairs}, "variant")
        return tuple(op for op, variant in pairs if variant == node.text())

    def _scope(self, entry: TomlNode) -> Scope:
        return Scope(self._ops(entry["op"]), dtype_names(entry["dtype"]))

    def _ops(self, node: TomlNode) -> tuple[str, ...]:
        for name in node.texts():
            if name not in self._operators and not self._plugins:
                advice = hint(name, self._operators) or "; one of your own needs its --plugin"
                raise node.error(f"unknown operator {name[:60]!r}{advice}", name)
        return node.texts()


def _extended(root: TomlNode) -> list[TomlNode]:
    """The `[profile]` tables of the shipped files that this one builds on, the deepest first."""
    if not root["extends"].text():
        return []
    (name,) = root["extends"].among(shipped(), "shipped profile")
    base = Document(shipped()[name]).root
    return [*_extended(base), base["profile"]]


def _claim(entry: TomlNode, scope: Scope, taken: dict[int, Scope]) -> None:
    """Add the scope to those that are `taken`, by line, unless it overlaps one."""
    for line, other in taken.items():
        for op in scope.ops:
            if any(other.covers(op, dtype) for dtype in scope.dtypes or (None,)):
                raise entry["op"].error(f"the entry on line {line} covers {op} already", op)
    taken[entry.line] = scope


def _lists(node: TomlNode) -> bool:
    """Whether a key that takes true, false or names was given names."""
    if isinstance(node.value, list | str):
        return True
    node.flag("true, false or a list of names")
    return False


def _kinds(entry: TomlNode) -> tuple[str, ...]:
    for node in (entry["status"], entry["kind"]):
        for word in _NOT_THE_BACKEND.intersection(node.texts()):
            raise node.error(f"{word} is no fault of the backend, so it cannot be expected", word)
    statuses = entry["status"].among(_KINDS_OF_STATUS, "status")
    possible = [kind for status in statuses or ("fail",) for kind in _KINDS_OF_STATUS[status]]
    kinds = entry["kind"].among(KINDS, "kind")
    for kind in kinds:
        if statuses and kind not in possible:
            raise entry["kind"].error(f"the status {statuses[0]} never has the kind {kind}", kind)
    return kinds or tuple(possible)
