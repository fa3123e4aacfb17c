"""Which aclnn function runs which operator, and what each of its C parameters is to the contract.

The case reader follows the table from an API to a contract, and `arguments` follows it back.
An entry whose operator is not declared has no effect.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from opref import Operator
from opref._dtypes import Array, Shape, is_float, widen
from opref._parts import Call
from opref._slots import expand

# One entry a line: the API, the contract, then the C parameters up to workspaceSize.
#   name         an aclTensor*; with `:K`, the C type that `C_TYPES` gives for K
#   name=x       is the contract's input or attribute x; `/f` converts it by `CONVERSIONS[f]`
#   name=1       must be this constant for the contract to apply
#   name>0       is output 0, or for an aclDataType, that output's dtype
# After a semicolon come inputs that the API lacks, as `y~x` (a filler like x) or `axes~all`;
# attributes that make no difference, as `~N`; and `floats` if the entry is for floats alone.
# Any other attribute must have its default. Of several entries, the first that fits is used.
_TABLE = """
Relu               relu                self=x out>0
Sigmoid            sigmoid             self=x out>0
Mish               mish                self=x out>0
Hardswish          hard_swish          self=x out>0
Tanh               tanh                self=x out>0
Abs                abs                 self=x out>0
Neg                neg                 self=x out>0
Sqrt               sqrt                self=x out>0
Exp                exp                 self=x out>0
Log                log                 self=x out>0
IsFinite           is_finite           self=x out>0
IsInf              is_inf              x=x out>0
Hardtanh           hardtanh            self=x clipValueMin:S=min_val clipValueMax:S=max_val out>0
HardtanhBackward   hardtanh_grad       gradOutput=grad self=result min:S=min_val max:S=max_val out>0
Clamp              clip_by_value_v2    self=x clipValueMin:S=clip_value_min \
                                       clipValueMax:S=clip_value_max out>0
Hardtanh           clip_by_value_v2    self=x clipValueMin:S=clip_value_min \
                                       clipValueMax:S=clip_value_max out>0
ClampTensor        clip_by_value_v2    self=x clipValueMin=clip_value_min \
                                       clipValueMax=clip_value_max out>0
Threshold          threshold_v2        self=x threshold:S=threshold value:S=value out>0
ThresholdBackward  relu_grad           gradOutput=gradients self=features threshold:S=0 out>0
ThresholdBackward  threshold_grad_v2_d gradOutput=gradOutput self=self threshold:S=threshold out>0
LeakyRelu          leaky_relu          self=x negativeSlope:S=negative_slope out>0
LeakyReluBackward  leaky_relu_grad     gradOutput=gradients self=features \
                                       negativeSlope:S=negative_slope selfIsResult:b=0 out>0
Elu                elu                 self=x alpha:S=alpha scale:S=scale \
                                       inputScale:S=input_scale out>0
EluBackward        elu_grad_v2         gradOutput=grads alpha:S=alpha scale:S=scale \
                                       inputScale:S=input_scale isResult:b=is_result \
                                       selfOrResult=activations gradInput>0
EluBackward        elu_grad            gradOutput=grads alpha:S=1 scale:S=1 inputScale:S=1 \
                                       isResult:b=1 selfOrResult=activations gradInput>0
Gelu               gelu                self=x out>0
GeluBackward       gelu_grad           gradOutput=dy self=x gradInput>0; y~x
GeluV2             gelu_v2             x=x approximate:i=approximate/gelu y>0
GeluBackwardV2     gelu_grad_v2        gradOutput=dy self=x approximate:s=approximate gradInput>0
Silu               swish               self=x out>0
Swish              swish               self=x betaOptional:S=scale out>0
SiluBackward       silu_grad           gradOutput=dy self=x gradInput>0
SwishBackward      swish_grad          gradOutput=grad self=x betaOptional:S=scale gradInput>0; y~x
SigmoidBackward    sigmoid_grad        gradOutput=dy output=y gradInput>0
TanhBackward       tanh_grad           gradOutput=dy output=y gradInput>0
Softplus           softplus_v2         self=x beta:S=beta threshold:S=threshold out>0
SoftplusBackward   softplus_v2_grad    gradOutput=input_gradients self=input_features beta:S=beta \
                                       threshold:S=threshold gradInput>0
HardswishBackward  hard_swish_grad     gradOutput=grad_output self=self out>0
Hardsigmoid        hard_sigmoid        self=input_x out>0
HardsigmoidBackward hard_sigmoid_grad  gradOutput=grads self=input_x out>0
MishBackward       mish_grad           gradOutput=grad self=x gradInput>0
Hardshrink         hard_shrink         self=self lambd:S=lambd out>0
Softshrink         softshrink          self=x lambd:S=lambd out>0
HardshrinkBackward hard_shrink_grad    gradOutput=gradients self=features lambd:S=lambd gradInput>0
SoftshrinkBackward soft_shrink_grad    gradOutput=input_grad self=input_x lambda:S=lambd gradInput>0
Add                add                 self=x1 other=x2 alpha:S=1 out>0
Sub                sub                 self=x1 other=x2 alpha:S=1 out>0
Mul                mul                 self=x1 other=x2 out>0
Div                real_div            self=x1 other=x2 out>0
Div                div                 self=x1 other=x2 out>0; floats
Cast               cast                self=x dtype:T=dst_type out>0
Softmax            softmax_v2          self=x dim:i=axes/single out>0
SoftmaxBackward    softmax_grad        gradOutput=grad_softmax output=softmax \
                                       dim:i=axes/single out>0
LogSoftmax         log_softmax_v2      self=logits dim:i=axes/single out>0
LogSoftmaxBackward log_softmax_grad    gradOutput=grad output=x dim:i=axis/single out>0
LayerNorm          layer_norm_v4       input=x normalizedShape:A=normalized_shape/trailing \
                                       weightOptional=gamma biasOptional=beta eps:d=epsilon \
                                       out>0 meanOutOptional>1 rstdOutOptional>2
RmsNorm            rms_norm            x=x gamma=gamma epsilon:d=epsilon yOut>0 rstdOut>1
ReduceSum          reduce_sum          self=x dims:A=axes/axes keepDims:b=keep_dims dtype:T>0 \
                                       out>0; ~noop_with_empty_axes
Mean               reduce_mean         self=x dim:A=axes/axes keepDim:b=keep_dims dtype:T>0 \
                                       out>0; ~noop_with_empty_axes
Amax               reduce_max          self=x dim:A=axes/axes keepDim:b=keep_dims \
                                       out>0; ~noop_with_empty_axes
Max                reduce_max          self=x out>0; axes~all ~noop_with_empty_axes
Matmul             mat_mul_v3          self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
Mm                 mat_mul_v3          self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
Matmul             batch_mat_mul_v3    self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
Cat                concat_d            tensors:L=x dim:i=concat_dim out>0; ~N
ApplyAdamW         apply_adam_w        varRef=var>0 mRef=m>1 vRef=v>2 beta1Power=beta1_power \
                                       beta2Power=beta2_power lr=lr weightDecay=weight_decay \
                                       beta1=beta1 beta2=beta2 eps=epsilon grad=grad \
                                       maxGradNormOptional=max_grad_norm amsgrad:b=amsgrad \
                                       maximize:b=maximize
"""

C_TYPES = {
    "": "aclTensor*", "L": "aclTensorList*", "S": "aclScalar*", "A": "aclIntArray*",
    "i": "int64_t", "i8": "int8_t", "b": "bool", "d": "double", "s": "char*", "T": "aclDataType",
}  # fmt: skip


class Inexpressible(ValueError):
    """A call on one side of the table has no counterpart on the other."""


class Conversion(NamedTuple):
    """Both directions take a value and the shape of the contract's first input."""

    to_contract: Callable[[Any, Shape], Any]
    to_api: Callable[[Any, Shape], Any]


def _single(axes: Sequence[int], _: Shape) -> int:
    if len(axes) != 1:
        raise Inexpressible(f"aclnn takes one axis, not {len(axes)}")
    return axes[0]


def _some(axes: Sequence[int], shape: Shape) -> Sequence[int]:
    if not axes and shape:
        raise Inexpressible("aclnn reads an empty list of axes as all of them")
    return axes


def _gelu_form(code: Any, _: Shape) -> str:
    if code not in (0, 1):
        raise Inexpressible("approximate must be 0 or 1")
    return "tanh" if code else "none"


CONVERSIONS = {
    "": Conversion(lambda value, _: value, lambda value, _: value),
    "single": Conversion(lambda axis, _: (axis,), _single),
    "axes": Conversion(lambda axes, x: tuple(range(len(x))) if axes == () else axes, _some),
    "gelu": Conversion(_gelu_form, lambda form, _: int(form == "tanh")),
    # The kernel reads only the length of normalized_shape, while aclnn checks its values.
    "trailing": Conversion(lambda dims, _: dims, lambda dims, x: x[len(x) - len(dims) :]),
}


@dataclass(frozen=True)
class Param:
    """One C parameter. A tensor with both a `target` and an `output` is updated in place.

    Attributes:
        target: The name of the contract's input or attribute.
        output: The position among the contract's declared outputs.
    """

    name: str
    type: str = "aclTensor*"
    target: str | None = None
    output: int | None = None
    constant: int | None = None
    conversion: Conversion = CONVERSIONS[""]

    @property
    def is_tensor(self) -> bool:
        return self.type in ("aclTensor*", "aclTensorList*")


@dataclass(frozen=True)
class Api:
    """One way to run the contract `op` through the function `name`, such as aclnnAdd.

    Attributes:
        implied: Inputs that the API lacks: the input that a filler copies, or "all" for all axes.
        free: Attributes that the API lacks and that make no difference.
    """

    name: str
    op: str
    params: tuple[Param, ...]
    implied: Mapping[str, str] = field(default_factory=dict)
    free: tuple[str, ...] = ()
    floats_only: bool = False


def _param(text: str) -> Param:
    found = re.fullmatch(r"(\w+):?(\w*)(?:=(\d+)|=(\w+))?/?(\w*)>?(\d*)", text)
    assert found, text
    name, kind, constant, target, conversion, output = found.groups()
    numbers = (int(digits) if digits else None for digits in (output, constant))
    return Param(name, C_TYPES[kind], target, next(numbers), next(numbers), CONVERSIONS[conversion])


def _api(line: str) -> Api:
    (name, op, *params), notes = (part.split() for part in line.partition(";")[::2])
    pairs = [note.split("~") for note in notes if "~" in note]
    implied = {part: like for part, like in pairs if part}
    free = tuple(attr for part, attr in pairs if not part)
    return Api(f"aclnn{name}", op, tuple(map(_param, params)), implied, free, "floats" in notes)


APIS: tuple[Api, ...] = tuple(map(_api, _TABLE.strip().splitlines()))


class Tensors(NamedTuple):
    """A tensor argument, as flat positions among a call's inputs or outputs; none for NULL."""

    side: Literal["inputs", "outputs"]
    positions: tuple[int, ...]


def arguments(api: Api, op: Operator, call: Call, inputs: Sequence[Array | None]) -> list[Any]:
    """What to pass for each of `api.params`, or `Inexpressible` if `api` cannot make the call.

    That is `Tensors` for a tensor or a list, a dtype's name for an aclDataType, and otherwise a
    Python value. A tensor that is updated in place is given as the input.
    """
    places: dict[str, list[int]] = {part.name: [] for part in op.inputs}
    for position, (part, _) in enumerate(expand(op.inputs, len(inputs))):
        if inputs[position] is not None:
            places[part.name].append(position)
    arrays = {name: x for name, at in places.items() for i in at if (x := inputs[i]) is not None}
    main = call.inputs[0]
    assert main is not None
    if api.floats_only and not is_float(main.dtype):
        raise Inexpressible(f"{api.name} is {op.name} for floats only")
    _check_omissions(api, op, call, arrays, main.shape)
    found: list[Any] = []
    for param in api.params:
        if param.is_tensor and param.target:
            found.append(Tensors("inputs", tuple(places[param.target])))
        elif param.output is not None:
            dtype = call.outputs[param.output].dtype
            found.append(Tensors("outputs", (param.output,)) if param.is_tensor else dtype)
        elif param.target is None:
            found.append(param.constant)
        elif param.target in places:
            value = _by_value(op, param, arrays.get(param.target))
            found.append(param.conversion.to_api(value, main.shape))
        else:
            found.append(param.conversion.to_api(call.attrs[param.target], main.shape))
    return found


def _check_omissions(
    api: Api, op: Operator, call: Call, arrays: Mapping[str, Array], shape: Shape
) -> None:
    passed = {param.target for param in api.params}.union(api.free, api.implied)
    if extra := arrays.keys() - passed:
        raise Inexpressible(f"{api.name} has no parameter for the input {min(extra)}")
    for attr in op.attrs:
        if attr.name not in passed and call.attrs[attr.name] != attr.coerce(attr.default):
            raise Inexpressible(f"{api.name} cannot set {attr.name}")
    for name, like in api.implied.items():
        if like == "all" and arrays[name].size != len(shape):
            raise Inexpressible(f"{api.name} reduces every axis")


def _by_value(op: Operator, param: Param, array: Array | None) -> Any:
    if array is None:
        return 0  # the only optional input that aclnn takes by value is threshold_v2's
    if param.type == "aclIntArray*":
        return tuple(array.ravel().tolist())
    if array.size != 1 and not any(p.scalar for p in op.inputs if p.name == param.target):
        raise Inexpressible(f"{param.name} is one number, not a tensor of shape {array.shape}")
    return widen(array[(slice(1),) * array.ndim + (...,)]).item()
