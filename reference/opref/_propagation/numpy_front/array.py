"""The array that a reference is run on. It looks like an ndarray of the tensor's own dtype."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opref._propagation.enclosure import Enclosure, constant, is_set
from opref._propagation.rules import casts
from opref._propagation.rules.movement import indexed, leaves, mapped, select
from opref._propagation.storage import Lens, Storage, through
from opref._propagation.trace import Untraceable, current, is_tracing
from opref.dtypes import DTYPES, Array, Shape, dtype_name, is_float, round_to

Rule = TypeVar("Rule", bound=Callable[..., Any])

# By a numpy function or ufunc, or by a ufunc's name, what to call in its place.
RULES: dict[Any, Callable[..., Any]] = {}

_METHODS = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "cumprod", "cumsum"),
    *("diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round"),
    *("squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)
_ADVICE = "give it one with opconform.register_rule, or write it in terms of other functions"


def rule_for(*functions: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def no_rule(name: str) -> Untraceable:
    return Untraceable(f"{name} has no rule for its error bound: {_ADVICE}")


class TracedArray(NDArrayOperatorsMixin):
    """A view of a `Storage`.

    Attributes:
        name: That of the dtype which it would have in an ordinary run. Floats are held as float64.
        is_part: It was picked out of a larger array.
    """

    def __init__(self, storage: Storage, name: str, lens: Lens = ()) -> None:
        self.storage: Storage = storage
        self.name: str = name
        self.lens: Lens = lens
        self.shape: Shape = through(lens, storage.value).shape
        self._read: Enclosure
        self._version = -1
        self.is_part = False

    @classmethod
    def of(cls, enclosure: Enclosure, name: str | None = None) -> Self:
        """`name` counts only for floats."""
        own = dtype_name(enclosure.value.dtype)
        return cls(Storage(enclosure), name or own if enclosure.is_float else own)

    def read(self) -> Enclosure:
        if self._version != self.storage.version:
            self._version, self._read = self.storage.version, self.storage.read(self.lens)
        return self._read

    def moved(self, mover: Callable[[Array], Array]) -> "TracedArray":
        """A view if numpy would give one, and otherwise a copy."""
        lens, whole = (*self.lens, mover), self.storage.value
        if np.may_share_memory(through(lens, whole), whole):
            result = TracedArray(self.storage, self.name, lens)
        else:
            result = TracedArray.of(self.storage.read(lens), self.name)
        result.is_part = self.is_part or self.size > 1
        return result

    def as_assigned(self, values: Any) -> Enclosure:
        """What it holds once it is given `values`. Narrowing them is a cast like any other."""
        new = traced(values)
        if is_float(self.name) and new.name == self.name:
            return new.read()
        if new.name == "float64" and not new.shape and new.read().once is True:
            return casts.converted(new.read(), "float64" if is_float(self.name) else self.name)
        return casts.converted(new.read(), self.name)

    def assign(self, new: Any) -> Self:
        """``self[...] = new``"""
        enclosure = self.as_assigned(new)
        if self.lens or enclosure.value.shape != self.shape:
            self.storage.write(self.lens, ..., enclosure)
        else:
            self.storage.replace(enclosure)
        return self

    def marked(self, dtype: str) -> "TracedArray":
        """The same values, which a kernel may round to `dtype`."""
        return TracedArray.of(casts.may_round(self.read(), dtype), self.name)

    def certain(self, use: str) -> Array:
        """The plain values, for a use that has no room for a bound."""
        enclosure = self.read()
        if is_tracing() and not enclosure.is_sure:
            if enclosure.is_float and not enclosure.grain:
                raise Untraceable(f"{use} would lose the error bound of a computed value")
            current().lost = True
        return enclosure.value

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.name].numpy

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def T(self) -> "TracedArray":
        return self.moved(np.transpose)

    @property
    def mT(self) -> "TracedArray":
        return self.moved(np.matrix_transpose)

    def astype(self, dtype: Any, *_: Any, **__: Any) -> "TracedArray":
        if (name := dtype_name(np.dtype(dtype))) not in DTYPES:
            raise Untraceable(f"no bound can be derived for values of the dtype {name}")
        return TracedArray.of(casts.converted(self.read(), name), name)

    def copy(self, *_: Any, **__: Any) -> "TracedArray":
        enclosure = self.read()
        if not enclosure.value.flags.c_contiguous:
            enclosure = enclosure.but(value=enclosure.value.copy())
        return TracedArray.of(enclosure, self.name)

    def view(self, dtype: Any) -> "TracedArray":
        """Only values that every kernel has alike have bits to read."""
        held = self.read()
        if not (is_certain(held) and self.name != "float64"):
            raise Untraceable(
                "the bits of a computed value have no error bound: use frexp or ldexp"
            )
        return traced(round_to(held.value, self.name).view(dtype))

    def reshape(self, *shape: Any, **keywords: Any) -> "TracedArray":
        return self.moved(lambda x: x.reshape(*shape, **keywords))

    def transpose(self, *axes: Any) -> "TracedArray":
        return self.moved(lambda x: x.transpose(*axes))

    def flatten(self) -> "TracedArray":
        return self.reshape(-1).copy()

    def clip(self, min: Any = None, max: Any = None, **keywords: Any) -> Any:
        return _call(np.clip, (self, min, max), keywords)

    def fill(self, value: Any) -> None:
        self.assign(value)

    def item(self) -> Any:
        """A float stays an array, and so keeps its bound."""
        if is_float(self.name):
            return self.reshape(()).moved(np.array)
        return bool(self) if self.name == "bool" else int(self)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.shape else self.item()

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **keywords: _call(getattr(np, name), (self, *args), keywords)
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            raise no_rule(f"the array attribute {name}")
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"traced({self.read().value!r}, {self.name})"

    def __len__(self) -> int:
        return len(self.read().value) if not self.shape else self.shape[0]

    def __iter__(self) -> Iterator["TracedArray"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        truth = casts.as_bool(self.read())
        return current().branch(bool(truth.value)) if np.any(truth.open) else bool(truth.value)

    def __float__(self) -> float:
        use = "float(), a function of `math` or a plain array"
        is_data = self.is_part or self.size > 1
        if is_data and is_float(self.name) and is_tracing():  # Python would go on unseen
            raise Untraceable(f"{use} would lose the error bound: use functions of arrays")
        return float(self.certain(use).item())

    def __int__(self) -> int:
        current().reads_integers = True
        whole = self.astype(np.int64) if is_float(self.name) else self
        return int(whole.certain("int()").item())

    def __index__(self) -> int:
        if is_float(self.name) or self.size != 1:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if is_float(self.name) and is_tracing():
            raise Untraceable(
                "a conversion to a plain array would lose the error bound. Cast with .astype(), "
                f"and make buffers with np.zeros() inside the reference; for a function, {_ADVICE}"
            )
        return np.array(self.certain("a plain array"), dtype)

    def __getitem__(self, key: Any) -> "TracedArray":
        current().steps += 1
        key, indices = _split_key(key)
        if all(index.is_sure for index in indices):
            plain = _with_indices(key, [index.value for index in indices])
            return self.moved(lambda x: x[plain])
        if any(index.value.dtype.kind == "b" for index in indices):  # even the shape is in doubt
            current().lost = True
            return self[_with_indices(key, [index.value for index in indices])]
        found = indexed(lambda x, *chosen: x[_with_indices(key, chosen)], [self.read()], indices)
        return TracedArray.of(found, self.name)

    def __setitem__(self, key: Any, new: Any) -> None:
        current().steps += 1
        enclosure = self.as_assigned(new)
        template, indices = _split_key(key)
        if all(index.is_sure for index in indices):
            plain = _with_indices(template, [index.value for index in indices])
            self.storage.write(self.lens, plain, enclosure)
            return

        def put(x: Array, values: Array, *chosen: Array) -> Array:
            x = np.array(x, np.result_type(x, values))
            x[_with_indices(template, chosen)] = values
            return x

        if isinstance(key, TracedArray) and key.name == "bool" and enclosure.value.size == 1:
            mask = key.reshape(key.shape + (1,) * (self.ndim - key.ndim)).read()
            whole = select(mask, enclosure, self.read())
        else:
            whole = indexed(put, [self.read(), enclosure], indices)
        self.storage.write(self.lens, ..., whole)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return np  # scipy writes only to an array that has one

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _call(function, args, keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        if method != "__call__":
            return _call((ufunc, method), args, keywords)
        where, dtype = keywords.pop("where", True), keywords.pop("dtype", None)
        out = keywords.pop("out", None)
        keywords.pop("casting", None)
        result = _call(ufunc, args, keywords)
        result = result if dtype is None else result.astype(dtype)
        if where is not True:
            result = _call(np.where, (where, result, np.nan if out is None else out), {})
        return _stored(result, out)


class _Slot:
    """Stands in an index for a traced array."""


def _split_key(key: Any) -> tuple[Any, list[Enclosure]]:
    found = [part for part in leaves(key) if isinstance(part, TracedArray)]
    if not found:
        return key, []
    if floats := [part for part in found if is_float(part.name)]:
        raise IndexError(f"an array of {floats[0].name} is used as an index")
    template = mapped(lambda part: _Slot if isinstance(part, TracedArray) else part, key)
    return template, [part.read() for part in found]


def _with_indices(template: Any, indices: Sequence[Array]) -> Any:
    if not indices:
        return template
    rest = (x.item() if not x.shape and x.dtype.kind != "b" else x for x in indices)
    return mapped(lambda part: next(rest) if part is _Slot else part, template)


def traced(value: Any) -> TracedArray:
    """Anything that numpy would take as an array."""
    if isinstance(value, TracedArray):
        return value
    if isinstance(value, list | tuple) and any(isinstance(x, TracedArray) for x in leaves(value)):
        return _call(np.stack, (list(map(traced, value)),), {})  # type: ignore[no-any-return]
    array = np.asarray(value)
    if (name := dtype_name(array.dtype)) not in DTYPES:
        raise Untraceable(f"no bound can be derived for values of the dtype {name}")
    return TracedArray.of(constant(array.copy()), name)


def float_name(*operands: Any) -> str:
    """The dtype that floats of these operands would have. Plain numbers and arrays have no say."""
    names = {x.name for x in operands if isinstance(x, TracedArray) and is_float(x.name)}
    bits = max((DTYPES[name].bits for name in names), default=64)
    widest = [name for name in names if DTYPES[name].bits == bits]
    return widest[0] if len(widest) == 1 else f"float{max(bits, 32)}"


def _call(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    current().steps += 1
    out = keywords.pop("out", None)
    rule = RULES.get(function) or (isinstance(function, np.ufunc) and RULES.get(function.__name__))
    if not rule:
        return _stored(_plainly(function, args, keywords), out)
    try:
        return _stored(rule(*args, **keywords), out)
    except TypeError:
        try:
            inspect.signature(rule).bind(*args, **keywords)
        except TypeError as error:
            raise no_rule(f"{_name(function)} with these arguments ({error})") from None
        raise


def _plainly(function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Any function will do for integers and bools, as long as its results are such too."""
    arrays = [x for x in leaves([args, keywords]) if isinstance(x, TracedArray)]
    if any(is_float(x.name) for x in arrays):
        raise no_rule(_name(function))
    args, keywords = mapped(
        lambda x: x.certain(_name(function)) if isinstance(x, TracedArray) else x, [args, keywords]
    )
    call = getattr(*function) if isinstance(function, tuple) else function
    results = call(*args, **keywords)
    if any(np.asarray(x).dtype.kind in "fc" for x in leaves(results)):
        raise no_rule(_name(function))
    return mapped(lambda x: traced(x) if isinstance(x, np.ndarray | np.generic) else x, results)


def _stored(result: Any, out: Any) -> Any:
    """A scalar never changes, and a plain array cannot hold a bound, so ``+=`` rebinds those."""
    if out is None:
        return result
    if isinstance(out, TracedArray) and (out.shape or out.lens):
        return out.assign(result)
    if isinstance(out, np.ndarray) and out.base is not None:
        return result.__array__()
    return result


def _name(function: Any) -> str:
    if isinstance(function, tuple):
        return f"{_name(function[0])}.{function[1]}"
    module = getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else str(function.__name__)


def is_certain(x: Enclosure) -> bool:
    """Whether numpy's own integer arithmetic can stand for a kernel's."""
    return x.is_given and not is_set(x.open)
