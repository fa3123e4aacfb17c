"""Finds out what a problem would cost, on tensors that have no memory."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from opconform._problems.kernelbench.program import ProblemSource, substituting

MOST_ELEMENTS = 1 << 22  # of one tensor: the reference keeps several float64 arrays for each
_MOST_PRODUCTS = 1 << 31
_MOST_TRIED = 1 << 17  # a problem whose tensors are all this small is run, which checks more
_MATRIX_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
_SCANS = ("cumsum", "cumprod", "logcumsumexp", "_softmax", "_log_softmax", "_safe_softmax")


@dataclass
class Cost:
    """Of building the module, and one call.

    Attributes:
        inputs: Each tensor's shape.
        shapes: Those of all the tensors that are made.
        products: How many terms each matrix product or convolution adds up.
        folds: Likewise for the other reductions.
        work: The multiplications in `products`.
        is_random: `forward` draws random numbers.
        is_whole: False if `forward` needs its data, and is too large to be given any.
    """

    inputs: list[tuple[int, ...]] = field(default_factory=list)
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    products: list[int] = field(default_factory=list)
    folds: list[int] = field(default_factory=list)
    work: int = 0
    input_bytes: int = 0
    is_random: bool = False
    is_whole: bool = True

    @property
    def largest(self) -> int:
        return max(map(math.prod, self.shapes), default=0)

    @property
    def fits(self) -> bool:
        return self.largest <= MOST_ELEMENTS and self.work <= _MOST_PRODUCTS


class TooLarge(Exception):
    """The problem reads its data while it is built, and that would take too much memory."""


def cost_of(program: ProblemSource, values: Mapping[str, Any]) -> Cost:
    """Raises what the problem does if it is not valid with these values for its constants."""
    cost = Cost()
    try:
        _run(program, values, "meta", cost)
    except (NotImplementedError, RuntimeError, TypeError) as error:
        if not _lacks_data(error):
            raise
        if cost.largest > MOST_ELEMENTS:
            cost.is_whole = False
            return cost
        return _run(program, values, "cpu", Cost())
    if cost.largest <= _MOST_TRIED:
        _run(program, values, "cpu", Cost())
    return cost


@contextlib.contextmanager
def on_device(device: str) -> Iterator[None]:
    """New tensors go there, even if the code names another."""
    with torch.device(device), _OneDevice(device):
        yield


def _lacks_data(error: Exception) -> bool:
    words = ("meta", "data-dependent", "data dependent")
    return isinstance(error, NotImplementedError) or any(x in str(error).lower() for x in words)


def _run(program: ProblemSource, values: Mapping[str, Any], device: str, cost: Cost) -> Cost:
    with torch.random.fork_rng(devices=[]), torch.no_grad(), on_device(device):
        with _Counting(Cost(), device) as building:
            try:
                names = program.run(substituting(values))
                module = names["Model"](*names["get_init_inputs"]())
                inputs = list(names["get_inputs"]())
            finally:
                cost.shapes += [max(building.cost.shapes, key=math.prod, default=())]
        given = [x for x in inputs if isinstance(x, torch.Tensor)]
        cost.inputs = [tuple(x.shape) for x in given]
        cost.input_bytes = sum(x.nbytes for x in given)
        cost.shapes += [*cost.inputs, *(tuple(x.shape) for x in module.parameters())]
        with _Counting(cost, device):
            module(*inputs)
    return cost


class _OneDevice(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, op: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        keywords = dict(keywords or {})
        if op in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0]
        if op is torch.Tensor.to:
            args = [self._device if isinstance(x, str | torch.device) else x for x in args]
        if keywords.get("device") is not None:
            keywords["device"] = self._device
        return op(*args, **keywords)


class _Counting(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, cost: Cost, device: str) -> None:
        super().__init__()
        self.cost, self._device = cost, device

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take seconds to import

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        for argument, value in zip(op._schema.arguments, args, strict=False):
            is_allocated = argument.name == "size" and self._device != "meta" and not op.is_view
            if is_allocated and math.prod(value) > 4 * MOST_ELEMENTS:
                raise TooLarge(f"a tensor of the shape {tuple(value)} does not fit")
        name = op.overloadpacket.__name__
        if name == "convolution":
            _check_channels(args[0], args[1], transposed=args[6], groups=args[8])
        returned = op(*args, **(keywords or {}))
        results = [x for x in tree_leaves(returned) if isinstance(x, torch.Tensor)]
        if torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name:
            self.cost.is_random = True
        if results:
            self.cost.shapes.append(tuple(results[0].shape))
            if args and isinstance(args[0], torch.Tensor) and not op.is_view:
                self._count(name, args, results)
        return returned

    def _count(self, name: str, args: Any, results: list[Any]) -> None:
        first, size = args[0], results[0].numel()
        if name == "convolution" or name in _MATRIX_PRODUCTS:
            if name == "convolution":
                terms = first.shape[1] // args[8] * math.prod(args[1].shape[2:])
            else:
                terms = args[_MATRIX_PRODUCTS[name]].shape[-1]
            self.cost.products.append(terms)
            self.cost.work += terms * size
        elif name in _SCANS and first.ndim:
            self.cost.folds.append(first.shape[args[1]])
        elif "norm" in name and len(results) > 1 and results[1].numel():  # the second is the mean
            self.cost.folds.append(size // results[1].numel())
        elif 0 < size < first.numel() and ("pool" not in name or "adaptive" in name):
            self.cost.folds.append(first.numel() // size)


def _check_channels(x: Any, weight: Any, *, transposed: bool, groups: int) -> None:
    """A convolution of meta tensors does not."""
    due = weight.shape[0] if transposed else weight.shape[1] * groups
    if x.shape[1] != due:
        raise RuntimeError(f"a convolution for {due} channels is given {x.shape[1]}")
