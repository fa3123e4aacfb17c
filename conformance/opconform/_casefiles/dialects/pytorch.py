"""Rows that name a PyTorch function. They become cases of its contract, for any backend."""

import ast
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opconform._casefiles.cells import attributes, entries
from opconform._casefiles.dialects import aclnn
from opconform._casefiles.dialects.outline import output_slots
from opconform._casefiles.row import Problem, Row, shown
from opconform._mappings.conversions import EMPTY_MEANS_ALL, SINGLE_AXIS, UNCHANGED
from opconform._mappings.records import ForeignFunction, Param, Role
from opconform._model.case import Case
from opconform._model.result import Status
from opref import Operator

CONVERSIONS = {"": UNCHANGED, "axes": EMPTY_MEANS_ALL, "single": SINGLE_AXIS}
# Functions that take their contract's inputs in order, and nothing else: `name` or `name=contract`.
_PLAIN = """
abs acos asin atan atanh bitwise_and bitwise_or bitwise_xor ceil cos erf erfc exp expm1 floor gcd
greater greater_equal less less_equal log log1p logical_and logical_not logical_or maximum minimum
mul neg not_equal pow relu rsqrt sigmoid sign signbit sin sqrt square tanh trunc lerp
absolute=abs negative=neg multiply=mul bitwise_not=invert eq=equal ne=not_equal gt=greater
ge=greater_equal lt=less le=less_equal floor_divide=floor_div fmod=mod remainder=floor_mod
isfinite=is_finite isinf=is_inf isnan=is_nan isneginf=is_neg_inf isposinf=is_pos_inf where=select_v2
clamp=clip_by_value_v2 clip=clip_by_value_v2 F.relu F.sigmoid F.tanh F.silu=swish F.mish F.prelu
F.hardswish=hard_swish F.hardsigmoid=hard_sigmoid F.logsigmoid=log_sigmoid
"""
# One entry a line: the function, the contract, its tensors (`?` if optional), then its keywords.
#   key=x/f:1   is the contract's attribute or input x, converted by `CONVERSIONS[f]`; by default 1
#   key==1      must be 1 for the contract to apply; with `:0`, leaving it out means 0
#   floats      the entry is for floats alone, since PyTorch promotes other dtypes
# F stands for nn.functional. Of several entries, the first that fits is used.
_TABLE = """
add          add                x1 x2 alpha==1
add          adds               x other=value alpha==1 floats
sub          sub                x1 x2 alpha==1
mul          muls               x other=value floats
div          real_div           x1 x2 floats
div          floor_div          x1 x2 rounding_mode=='floor':None
addcmul      addcmul            input_data x1 x2 value=value:1
addcdiv      addcdiv            input_data x1 x2 value=value:1
clamp        clip_by_value_v2   x min=clip_value_min max=clip_value_max
clip         clip_by_value_v2   x min=clip_value_min max=clip_value_max
round        round              x decimals=decimals:0
F.elu        elu                x alpha=alpha:1
F.gelu       gelu_v2            x approximate=approximate:'none'
F.hardshrink hard_shrink        self lambd=lambd:0.5
F.hardtanh   hardtanh           x min_val=min_val:-1 max_val=max_val:1
F.leaky_relu leaky_relu         x negative_slope=negative_slope:0.01
F.softplus   softplus_v2        x beta=beta:1 threshold=threshold:20
F.softshrink softshrink         x lambd=lambd:0.5
F.threshold  threshold_v2       x threshold=threshold value=value
sum          reduce_sum         x dim=axes/axes:() keepdim=keep_dims:False floats
mean         reduce_mean        x dim=axes/axes:() keepdim=keep_dims:False
prod         reduce_prod        x dim=axes/axes:() keepdim=keep_dims:False floats
amax         reduce_max         x dim=axes/axes:() keepdim=keep_dims:False
amin         reduce_min         x dim=axes/axes:() keepdim=keep_dims:False
logsumexp    reduce_log_sum_exp x dim=axes/axes keepdim=keep_dims:False
argmax       arg_max_v2         x dim=dimension keepdim==False dtype=dtype:'int64'
argmin       arg_min            x dim=dimension keepdim==False dtype=dtype:'int64'
cumsum       cumsum             x dim=axis floats
softmax      softmax_v2         x dim=axes/single
F.softmax    softmax_v2         x dim=axes/single
log_softmax  log_softmax_v2     logits dim=axes/single
F.log_softmax log_softmax_v2    logits dim=axes/single
F.layer_norm layer_norm_v4      x gamma? beta? normalized_shape=normalized_shape eps=epsilon:1e-5
F.rms_norm   rms_norm           x gamma normalized_shape= eps=epsilon
F.mse_loss   mse_loss           predict label reduction=reduction:'mean'
mm           mat_mul_v3         x1 x2
bmm          batch_mat_mul_v3   x1 x2
matmul       batch_mat_mul_v3   x1 x2
cat          concat_d           x dim=concat_dim:0
diagonal     diagonal           data offset=offset:0 dim1=axis1:0 dim2=axis2:1
permute      transpose          x dims=perm
index_select gather_v2          x indices dim=axis
"""
# Every other function of the top level has a method that ends in an underscore.
_NEVER_IN_PLACE = """
amax amin argmax argmin bmm diagonal index_select isfinite isinf isnan isneginf isposinf log_softmax
logsumexp matmul maximum mean minimum mm permute prod signbit softmax sum
"""


@dataclass(frozen=True)
class Function:
    """One way in which a function runs the contract `op`.

    Attributes:
        tensors: The contract's inputs, in the function's order. None stands for all of them.
        fixed: For a keyword that the contract lacks: the value that it needs, and its default.
        in_place: The result replaces the first tensor.
    """

    op: str
    tensors: tuple[str, ...] | None = None
    keywords: tuple[Param, ...] = ()
    fixed: Mapping[str, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    floats_only: bool = False
    in_place: bool = False


def _function(op: str, *words: str) -> Function:
    keywords, fixed = [], {}
    for word in words:
        if found := re.fullmatch(r"(\w+)==([^:]+):?(.*)", word):
            key, value, default = found.groups()
            fixed[key] = ast.literal_eval(value), ast.literal_eval(default or value)
        elif found := re.fullmatch(r"(\w+)=(\w*)/?(\w*):?(.*)", word):
            key, target, conversion, default = found.groups()
            param = Param(
                key, Role.VALUE, target=target or None, conversion=CONVERSIONS[conversion]
            )
            keywords.append(dataclasses.replace(param, default=ast.literal_eval(default or "None")))
    tensors = tuple(word for word in words if "=" not in word and word != "floats")
    return Function(op, tensors, tuple(keywords), fixed, "floats" in words)


def _entries() -> Iterator[tuple[str, Function]]:
    for word in _PLAIN.split():
        name, _, op = word.partition("=")
        yield name, Function(op or name.removeprefix("F."))
    for name, *words in map(str.split, _TABLE.strip().splitlines()):
        yield name, _function(*words)


def _by_name() -> dict[str, list[Function]]:
    found = defaultdict(list)
    for name, function in _entries():
        found["torch." + name.replace("F.", "nn.functional.")].append(function)
        if "." not in name and name not in ("cat", "where"):  # whose methods order tensors anew
            found[f"torch.Tensor.{name}"].append(function)
            if name not in _NEVER_IN_PLACE.split():
                found[f"torch.Tensor.{name}_"].append(dataclasses.replace(function, in_place=True))
    return dict(found)


FUNCTIONS: Mapping[str, Sequence[Function]] = _by_name()


def read(row: Row, name: str, operators: Mapping[str, Operator]) -> Case:
    """The case by the first of the function's entries that fits the row."""
    given = {key: value for key, value in attributes.given(row).items() if value is not None}
    in_place = FUNCTIONS[name][0].in_place or bool(given.pop("inplace", False))
    count = len(row.parse("tensor_view_shapes", entries.shapes))
    outs = () if in_place else output_slots(row, count)
    apis, lacks = [], []
    for function in FUNCTIONS[name]:
        op = operators[function.op]
        try:
            params = _tensors(function, op, count, outs) + _keywords(row, function, given)
        except Problem as problem:
            lacks.append(problem)
        else:
            apis.append(ForeignFunction(name, params, op=op.name, floats_only=function.floats_only))
    if not apis:
        lack = min(lacks, key=lambda problem: problem.column != "attributes")
        raise Problem(f"{name} {lack.cause}", lack.column, Status.UNSUPPORTED)
    if in_place:
        row.cells = {key: text for key, text in row.cells.items() if key != "output_tensor_indexes"}
    case = aclnn.read(row, apis, operators)
    return _over_first_input(case, name) if in_place else case


def _tensors(function: Function, op: Operator, count: int, outs: Sequence[int]) -> list[Param]:
    names = function.tensors or [part.name for part in op.inputs]
    needed = sum(not name.endswith("?") for name in names)
    if len(outs) > 1 or not needed <= count - len(outs) <= len(names):
        raise Problem(f"is {op.name} for the tensors ({', '.join(names)})", "tensor_view_shapes")
    lists = {part.name for part in op.inputs if part.many}
    params = [
        Param(f"tensor {name}", Role.TENSOR_LIST if name in lists else Role.TENSOR, target=name)
        for name in (name.removesuffix("?") for name in names[: count - len(outs)])
    ]
    for slot in outs:
        params.insert(slot, Param("out", Role.TENSOR, output=0))
    return params


def _keywords(row: Row, function: Function, given: Mapping[str, Any]) -> list[Param]:
    """An unknown keyword is not dropped, as in a kernel row: it changes what PyTorch computes."""
    for key, (wanted, default) in function.fixed.items():
        if given.get(key, default) != wanted:
            raise Problem(f"is {function.op} only if {key} is {wanted!r}", "attributes")
    mapped = {param.name for param in function.keywords}
    if extra := given.keys() - mapped - function.fixed.keys():
        raise Problem(f"is {function.op} only without {shown(min(extra))}", "attributes")
    if absent := [p.name for p in function.keywords if given.get(p.name, p.default) is None]:
        raise Problem(f"is {function.op} only if {absent[0]} is given", "attributes")
    return [
        *function.keywords,
        *(Param(key, Role.VALUE) for key in attributes.given(row).keys() - mapped),
    ]


def _over_first_input(case: Case, name: str) -> Case:
    first, output = case.inputs[0], case.outputs[0]
    if first is None or (first.shape, first.dtype) != (output.shape, output.dtype):
        cause = f"{name} cannot replace its first tensor by {output.dtype} {output.shape}"
        raise Problem(cause, "tensor_view_shapes", Status.UNSUPPORTED)
    return case.with_call(aliases={0: 0}).changed({})
