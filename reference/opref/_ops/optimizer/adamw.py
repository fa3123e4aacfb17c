"""MXNet's four AdamW steps: plain or with float32 master weights, on one tensor or on a list."""

from collections.abc import Iterator
from typing import Any

from opref._families.elementwise import common_shape
from opref._families.general import Declarer
from opref._ops.optimizer._adamw_step import BOUND, step
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    elementwise,
    operator,
    signatures,
)

_DTYPES = (*FLOATS, "float64")
_RESCALE = Input(
    "rescale_grad",
    "Its first element scales the gradient. 0, NaN or an infinity skips the step.",
    scalar=True,
    domain=(0.25, 2),
)
_MOMENTS = (
    Attr("beta1", "float", 0.9, "The decay of the mean.", samples=(0.8, 0.0)),
    Attr("beta2", "float", 0.999, "The decay of the variance.", samples=(0.95, 0.0)),
    Attr("epsilon", "float", 1e-8, "Added to the denominator.", samples=(1e-3,)),
)
_CLIP = Attr(
    "clip_gradient", "float", -1.0, "Limits the scaled gradient unless negative.", samples=(0.6, 0)
)


def _formula(*, master: bool, many: bool) -> str:
    weight = f"weight{'s' if many else ''}{'32' if master else ''}"
    if many:
        names = [
            "For each weight, with its own member of every list:",
            f"w = {weight}, grad = grads, lr = lrs, wd = wds, eta = etas",
        ]
        moments = ["beta1 * (mean - g) + g", "beta2 * (var - g * g) + g * g"]
    else:
        names = [f"w = {weight}"]
        moments = ["beta1 * mean + (1 - beta1) * g", "beta2 * var + (1 - beta2) * g * g"]
    lines = [
        "Unless rescale_grad is 0, infinite or NaN, which skips the step:",
        *names,
        "g = rescale_grad * grad",
        "g = min(max(g, -clip_gradient), clip_gradient) if clip_gradient >= 0, else g",
        f"new_mean = {moments[0]}",
        f"new_var = {moments[1]}",
        "q = lr * new_mean / (sqrt(new_var) + epsilon)",
        "out = w - eta * (q + wd * w)",
    ]
    return "\n".join([*lines, f"new_{weight} = out"] if master else lines)


def _tensors(*, master: bool, many: bool) -> tuple[list[Input], list[Output]]:
    s = "s" if many else ""
    state = [
        Input("mean", "The running mean of the gradient.", many=many),
        Input("var", "The running mean of its square.", many=many, domain=(0, 2)),
    ]
    if master:
        state.append(Input(f"weight{s}32", "The float32 master weight.", many=many))
    weight = Input(f"weight{s}", "The weight.", many=many)
    grad = Input(f"grad{s}", "The gradient, which is never modified.", many=many)
    updated = [Output(f"new_{p.name}", f"Overwrites {p.name}.", many, p.name) for p in state]
    return [weight, grad, *state, _RESCALE], [Output("out", "The new weight.", many), *updated]


def _single(pattern: str, *, master: bool) -> Declarer:
    inputs, outputs = _tensors(master=master, many=False)
    masters = [[1, 2]] if master else []
    return elementwise(
        *inputs,
        outputs=outputs,
        dtypes=(),
        signatures=signatures(pattern, T=_DTYPES),
        attrs=(
            Attr("lr", "float", None, "The learning rate.", samples=(0.05, 0.0)),
            Attr("eta", "float", None, "The schedule multiplier.", samples=(0.7, 1.0)),
            *_MOMENTS,
            Attr("wd", "float", 0.0, "The weight decay, which lr does not scale.", samples=(0.1,)),
            _CLIP,
        ),
        family="optimizer",
        formula=_formula(master=master, many=False),
        bound=BOUND,
        example=Example(
            ([1, 2], [0.5, -0.5], [0, 0], [0, 0], *masters, [1]), {"lr": 0.01, "eta": 1}
        ),
    )


def _multi(*patterns: str, master: bool) -> Declarer:
    inputs, outputs = _tensors(master=master, many=True)
    lists = len(inputs) - 1

    def shapes(*specs: Any, num_weights: int, **attrs: Any) -> list[list[Shape]]:
        count = len(specs[0])
        if num_weights not in (0, count):
            raise Refused(f"num_weights is {num_weights}, but there are {count} weights")
        for name in ("lrs", "wds", "etas"):
            if len(attrs[name]) != count:
                raise Refused(f"{name} has {len(attrs[name])} values for {count} weights")
        groups: list[dict[str, Spec]] = [
            {f"{inputs[j].name}[{i}]": specs[j][i] for j in range(lists)} for i in range(count)
        ]
        return [[common_shape(group) for group in groups]] * len(outputs)

    rates = {"lrs": 0.05, "wds": 0.1, "etas": 0.7}

    def arrange(shape: Shape) -> Iterator[Sample]:
        for members in ([shape, (3,)], [shape], [(5, 2), (0,), shape]):
            yield Sample(
                (*(member for member in members for _ in range(lists)), (1,)),
                {name: [x / (i + 1) for i in range(len(members))] for name, x in rates.items()},
            )

    def form(name: str, *members: str) -> Form:
        attrs = {key: [x / (i + 1) for i in range(len(members))] for key, x in rates.items()}
        return Form(f"[{', '.join(members)}], " * lists + "1", name=name, attrs=attrs)

    found = [s for pattern in patterns for s in signatures(pattern, T=_DTYPES)]
    weights, zeros = [[1, 2], [3]], [[0, 0], [0]]
    masters = [weights] if master else []
    return operator(
        *inputs,
        outputs=outputs,
        signatures=[s for i, s in enumerate(found) if s not in found[:i]],
        shapes=shapes,
        arrange=arrange,
        forms=(form("two", "M N", "K"),),
        attrs=(
            Attr("lrs", "floats", None, "One learning rate per weight."),
            Attr("wds", "floats", None, "One weight decay per weight."),
            Attr("etas", "floats", None, "One schedule multiplier per weight."),
            *_MOMENTS,
            _CLIP,
            Attr("num_weights", "int", 0, "The number of weights; 0 counts them."),
        ),
        family="optimizer",
        formula=_formula(master=master, many=True),
        bound=BOUND,
        constraints=(
            "The tensors of one weight have one shape.",
            "lrs, wds and etas hold one value per weight.",
        ),
        example=Example(
            (weights, [[0.5, -0.5], [1]], zeros, zeros, *masters, [1]),
            {"lrs": [0.01, 0.02], "wds": [0, 0], "etas": [1, 1]},
        ),
    )


def _each(
    *lists: list[Array], rescale_grad: Array, call: Call, **attrs: Any
) -> tuple[list[Estimate], ...]:
    rates = zip(attrs.pop("lrs"), attrs.pop("wds"), attrs.pop("etas"), strict=True)
    del attrs["num_weights"]
    steps = [
        step(tensors, rescale_grad, call, lerp=True, lr=lr, wd=wd, eta=eta, **attrs)
        for tensors, (lr, wd, eta) in zip(zip(*lists, strict=True), rates, strict=True)
    ]
    return tuple(map(list, zip(*steps, strict=True)))


@_single("T T T T float32 -> T T T", master=False)
def adamw_update(*tensors: Array, call: Call, **attrs: Any) -> tuple[Estimate, ...]:
    """Take one AdamW step, with decoupled weight decay.

    There is no bias correction and no step count. A skipped step returns the weight and the
    state unchanged. A clip_gradient of 0 zeroes the gradient.
    """
    return step(tensors[:-1], tensors[-1], call, lerp=False, **attrs)


@_single("T T float32 float32 float32 float32 -> T float32 float32 float32", master=True)
def mp_adamw_update(*tensors: Array, call: Call, **attrs: Any) -> tuple[Estimate, ...]:
    """Take one AdamW step on a float32 master weight, and round it to the weight's dtype.

    It is adamw_update with w = weight32. Only a skipped step reads weight, to return it.
    """
    return step(tensors[:-1], tensors[-1], call, lerp=False, **attrs)


@_multi("T T T T float32 -> T T T", "T T T T T -> T T T", master=False)
def multi_adamw_update(*slots: Any, call: Call, **attrs: Any) -> tuple[list[Estimate], ...]:
    """Take one AdamW step on each of any number of weights.

    The moments equal those of adamw_update in exact arithmetic. They are computed in another
    order, so an infinite gradient makes them NaN where adamw_update makes them infinite.
    """
    return _each(*slots[:-1], rescale_grad=slots[-1], call=call, **attrs)


@_multi("T T float32 float32 float32 float32 -> T float32 float32 float32", master=True)
def multi_mp_adamw_update(*slots: Any, call: Call, **attrs: Any) -> tuple[list[Estimate], ...]:
    """Take one AdamW step on each of any number of float32 master weights.

    It is multi_adamw_update with w = weights32. Only a skipped step reads weights, to return them.
    """
    return _each(*slots[:-1], rescale_grad=slots[-1], call=call, **attrs)
