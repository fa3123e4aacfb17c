"""`reference`: takes a plain function and what its author says of it."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from opref._families.general import form_of
from opref._propagation.running import Formula, place_of
from opref._propagation.trace import OWN, SHORT_PRODUCTS, Promise
from opref.bounds import Estimate
from opref.derived._libraries import ModuleFunction, as_array, is_module, is_tensor, named_dtype
from opref.derived._parameters import described, parameters, whole_range, with_samples
from opref.derived._plain_reference import PlainReference, declared
from opref.derived._sketch import Sketch
from opref.dimensions import Form, Role
from opref.dimensions._pattern import read_pattern
from opref.dtypes import DTYPES, FLOATS, Array, dtype_name, is_float
from opref.spec import Attrs

_MOST_ELEMENTS = 1 << 23  # of an example's tensor


class Precisions(TypedDict, total=False):
    """Each is a float dtype, or "own" for that of the tensors.

    Attributes:
        compute: The type of elementwise arithmetic.
        accumulate: The type in which sums and matrix products add.
        products: What the factors of a matrix product are rounded to. Also "tf32" and "hf32".
    """

    compute: Any
    accumulate: Any
    products: Any


class ReferenceOptions(Precisions, total=False):
    """The keywords of `reference`.

    Attributes:
        shapes: A pattern with each input's dimensions.
        where: Conditions on the dimensions.
        example: Inputs that give the dtypes, the kind of array, and the shapes if none are named.
        arrays: What the function takes.
        outputs: For each result its dtype, or None for the usual.
        inputs: By name or in order: a dtype, a range (low, high), what it holds, or several.
        dtypes: Those that the float inputs take together.
        attrs: By name, the values of an attribute to test beside its default.
        name: The operator's, if not the function's.
        roles: As in `Form`, where the trace misleads.
        largest: Likewise.
        prepare: As in `Operator`.
    """

    shapes: str
    where: str
    example: Sequence[Any]
    arrays: Literal["numpy", "torch"]
    outputs: Any
    inputs: Any
    dtypes: Sequence[Any]
    attrs: Mapping[str, Sequence[Any]]
    name: str
    roles: Mapping[str, Role]
    largest: Mapping[str, int]
    prepare: Callable[..., list[Any]] | None


@overload
def reference(
    function: Callable[..., Any], /, **options: Unpack[ReferenceOptions]
) -> PlainReference: ...
@overload
def reference(
    **options: Unpack[ReferenceOptions],
) -> Callable[[Callable[..., Any]], PlainReference]: ...
def reference(function: Any = None, /, **options: Unpack[ReferenceOptions]) -> Any:
    """Make an operator of a plain numpy or PyTorch function, or of a module.

    Its parameters with defaults are attributes. It is run a few times at once, on small inputs.
    """
    if strange := options.keys() - ReferenceOptions.__annotations__.keys():
        known = ", ".join(ReferenceOptions.__annotations__)
        raise TypeError(f"reference() has no keyword {min(strange)}; there are {known}")
    if function is None:
        return partial(reference, **options)
    if not callable(function):
        raise TypeError(f"reference() takes a function first, not {function!r:.60}; write shapes=")
    sketch = _sketch(function, options)
    try:
        return declared(sketch)
    except NameError:  # it calls a helper that is defined below it
        return _Waiting.until_used(sketch)


def estimates(
    function: Callable[..., Any],
    inputs: Sequence[Array | None],
    output_dtypes: Sequence[str],
    attrs: Attrs | None = None,
    *,
    dtypes: Sequence[str | None] | None = None,
    arrays: str = "numpy",
    **precisions: Unpack[Precisions],
) -> list[Estimate]:
    """The results of one call of a plain function, with their derived bounds.

    `dtypes` are those of the tensors, if `inputs` have been widened.
    """
    own = [None if x is None else dtype_name(np.asarray(x).dtype) for x in inputs]
    formula = Formula(function, arrays, _promise(precisions))
    return formula.estimates(inputs, dtypes or own, attrs or {}, output_dtypes)


class _Waiting(PlainReference):
    """Becomes the operator when anything is first asked of it."""

    @classmethod
    def until_used(cls, sketch: Sketch) -> PlainReference:
        op = object.__new__(cls)
        object.__setattr__(op, "_sketch", sketch)
        return op

    def __getattribute__(self, name: str) -> Any:
        if name != "__class__":
            fields = object.__getattribute__(self, "__dict__")
            try:
                fields.update(vars(declared(sketch := fields["_sketch"])))
            except NameError as error:
                raise ValueError(f"{place_of(error, sketch.formula.function)}{error}") from None
            object.__setattr__(self, "__class__", PlainReference)
        return object.__getattribute__(self, name)


def _sketch(function: Any, options: ReferenceOptions) -> Sketch:
    if isinstance(function, PlainReference):
        function = function.module or inspect.unwrap(function.function)
    given = _listed(options["example"]) if options.get("example") is not None else None
    takes_tensors = is_module(function) or any(map(is_tensor, given or ()))
    arrays = options.get("arrays") or ("torch" if takes_tensors else "numpy")
    if arrays not in ("numpy", "torch"):
        raise ValueError(f'arrays= is "numpy" or "torch", not {arrays!r:.60}')
    example = None if given is None else tuple(map(_example, given))
    shapes = options.get("shapes") or _fixed_shapes(example)
    if not isinstance(shapes, str):
        raise TypeError(f'shapes= is one text, such as "M K, K N", not {shapes!r:.60}')
    Form(shapes, given=tuple(re.findall(r"\w+", shapes)))  # says where the pattern is unreadable
    count = len(read_pattern(shapes).inputs)
    if example is not None and len(example) != count:
        raise ValueError(f"shapes= has {count} inputs, but example= has {len(example)}")
    inputs, attrs = parameters(function.forward if is_module(function) else function, count)
    attrs = with_samples(attrs, options.get("attrs") or {})
    form = form_of(
        shapes,
        options.get("where", ""),
        options.get("roles", {}),
        options.get("largest", {}),
        attrs,
    )
    assert form
    dtypes = FLOATS
    fixed: list[str | None] = [None] * count
    if example is not None:
        dtypes, fixed = _example_dtypes(example)
        inputs = list(map(whole_range, inputs, fixed))
    stated = described(inputs, options.get("inputs") or {})
    for i, (part, dtype) in stated.items():
        inputs[i], fixed[i] = part, dtype or fixed[i]
    callee = ModuleFunction(function) if is_module(function) else function
    return Sketch(
        name=_name(function, options.get("name")),
        doc=(None if isinstance(function, partial) else inspect.cleandoc(function.__doc__ or ""))
        or "A plain reference.",
        formula=Formula(callee, arrays, _promise(options)),
        form=form,
        inputs=tuple(inputs),
        input_dtypes=tuple(fixed),
        attrs=tuple(attrs),
        dtypes=_dtypes(options["dtypes"]) if "dtypes" in options else dtypes,
        output_dtypes=_output_dtypes(options.get("outputs")),
        described=frozenset(stated),
        example=example,
        prepare=options.get("prepare"),
    )


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _example(value: Any) -> Array:
    array = np.array(as_array(value))
    if type(value) is float:
        array = array.astype(np.float32)
    if dtype_name(array.dtype) not in DTYPES:
        raise TypeError(f"example= takes arrays, tensors and numbers, not {value!r:.60}")
    if array.size > _MOST_ELEMENTS:
        raise ValueError(
            f"an example of the shape {array.shape} has more than {_MOST_ELEMENTS:,} elements, "
            "and each probe would be that large: give a smaller one"
        )
    return array


def _fixed_shapes(example: tuple[Array, ...] | None) -> str:
    if not example:
        raise TypeError('give reference() either shapes=, such as "M K, K N", or example= inputs')
    return ", ".join(" ".join(map(str, x.shape)) or "()" for x in example)


def _example_dtypes(example: tuple[Array, ...]) -> tuple[Any, list[Any]]:
    """The first float's dtype is the usual one, which `dtypes=` may replace."""
    names = [dtype_name(x.dtype) for x in example]
    usual = next((name for name in names if is_float(name) and DTYPES[name].bits > 8), "float32")
    return (usual,), [None if name == usual else name for name in names]


def _dtypes(dtypes: Any) -> tuple[str, ...]:
    if not (names := tuple(dict.fromkeys(map(named_dtype, _listed(dtypes))))):
        raise ValueError("dtypes= is empty")
    return names


def _output_dtypes(outputs: Any) -> tuple[str | None, ...] | None:
    if outputs is None:
        return None
    return tuple(None if dtype is None else named_dtype(dtype) for dtype in _listed(outputs))


def _name(function: Any, stated: str | None) -> str:
    inner = getattr(function, "func", function)
    own = getattr(inner, "__name__", None) or type(inner).__name__
    name = stated or ("reference" if own == "<lambda>" else own.removesuffix("_"))
    if not name.isidentifier():
        raise ValueError(f"name={name!r:.60} must be one that a Python function could have")
    return name


def _promise(options: Precisions) -> Promise:
    def named(keyword: Literal["compute", "accumulate", "products"]) -> str | None:
        value = options.get(keyword)
        words = (OWN, *SHORT_PRODUCTS) if keyword == "products" else (OWN,)
        if value is None or str(value) in words:
            return value
        choices = (*FLOATS, "float64")
        name = named_dtype(value) if not isinstance(value, str) else value
        if name not in choices:
            raise ValueError(
                f"{keyword}= is one of {', '.join((*choices, *words))}, not {value!r:.60}"
            )
        return name

    return Promise(named("compute"), named("accumulate"), named("products"))
