"""Which of MXNet's operators runs which contract.

The classic operator is used where there is one with the contract's dtypes, and otherwise its
numpy-style counterpart. The few contracts that MXNet writes in Python are the same calls in the
same order, since its Python package cannot be imported beside numpy 2.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from opconform._backends.spelling import integers, need, reduced, single
from opref.dtypes import Array


class Op:
    """One call of an operator. An input may be another call, which stands for its result."""

    def __init__(self, name: str, *inputs: Any, out: Any = None, **params: Any) -> None:
        self.name, self.inputs, self.params = name, inputs, params
        self.out: Sequence[Array] | None = out if isinstance(out, list | None) else [out]


Entry: TypeAlias = Callable[..., Op | list[Op]]

_SAME_NAME = "abs ceil cos erf expm1 floor log1p relu rsqrt sigmoid sign sin sqrt square tanh trunc"
# Those that take the contract's inputs in order, and no parameter.
_RENAMED = """
acos=arccos asin=arcsin atan=arctan atanh=arctanh neg=negative invert=_npi_bitwise_not
logical_not=_npi_logical_not is_finite=_npi_isfinite is_inf=_npi_isinf is_nan=_npi_isnan
is_neg_inf=_npi_isneginf is_pos_inf=_npi_isposinf sub=broadcast_sub div=broadcast_div
floor_mod=broadcast_mod pow=broadcast_power maximum=broadcast_maximum minimum=broadcast_minimum
equal=_npi_equal not_equal=_npi_not_equal greater=_npi_greater greater_equal=_npi_greater_equal
less=_npi_less less_equal=_npi_less_equal bitwise_and=_npi_bitwise_and bitwise_or=_npi_bitwise_or
bitwise_xor=_npi_bitwise_xor select_v2=_npi_where
"""


def _plain(name: str, **params: Any) -> Entry:
    return lambda *inputs, out: Op(name, *inputs, out=out, **params)


def _from_output(name: str) -> Entry:
    return lambda y, g, *, out: _backward(name, g, y, out)


def _backward(name: str, g: Array, saved: Array, out: Array) -> Op:
    need(
        (g.shape, g.dtype) == (saved.shape, saved.dtype), "needs one shape and dtype in a gradient"
    )
    return Op(name, g, saved, out=out)


def _promoting(classic: str, numpy: str) -> Entry:
    return lambda x1, x2, *, out: Op(
        classic if x1.dtype == x2.dtype == out.dtype else numpy, x1, x2, out=out
    )


def _with_scalar(name: str) -> Entry:
    def entry(x: Array, *, out: Array, value: float) -> Op:
        need(x.dtype.kind == "f", "truncates the scalar for an integer tensor")
        return Op(name, x, out=out, scalar=value)

    return entry


def _by_base(names: Mapping[float, str]) -> Entry:
    def entry(x: Array, *, out: Array, base: float) -> Op:
        need(base in names, "has no operator for this base")
        return Op(names[base], x, out=out)

    return entry


def _prelu(x: Array, weight: Array, *, out: Array) -> Op:
    fits = weight.ndim == 1 and x.ndim > 1 and len(weight) in (1, x.shape[1])
    need(fits, "takes one weight, or one for each index of axis 1")
    return Op("LeakyReLU", x, weight, out=out, act_type="prelu")


def _select(condition: Array, x1: Array, x2: Array, *, out: Array) -> Op:
    need(condition.shape in (x1.shape, x1.shape[:1]), "picks elements or whole rows")
    return Op("where", condition, x1, x2, out=out)


def _reduction(name: str) -> Entry:
    def entry(
        x: Array, axes: Array, *, out: Array, keep_dims: bool, noop_with_empty_axes: bool = False
    ) -> Op:
        need(name != "_np_prod" or x.dtype != bool, "multiplies bools into an int64")
        axis = tuple(reduced(x, axes, noop_with_empty_axes))
        return Op(name, x, out=out, axis=axis if x.ndim else None, keepdims=keep_dims)

    return entry


def _position(name: str) -> Entry:
    def entry(x: Array, dimension: Array, *, out: Array, dtype: str) -> Op:
        need(dtype == "int64", "gives int64 indices only")
        return Op(name, x, out=out, axis=_axis(x, integers(dimension)))

    return entry


def _axis(x: Array, axes: Sequence[int]) -> int:
    need(x.ndim, "gives a scalar no axis")
    return single(axes)


def _product(name: str, a: Array, b: Array, extras: Sequence[Any], out: Array, **turns: bool) -> Op:
    need(all(extra is None for extra in extras), "adds no bias to a matrix product")
    need(a.dtype == out.dtype, "multiplies matrices in one dtype")
    if name == "batch_dot" and not (a.ndim > 2 and a.shape[:-2] == b.shape[:-2]):
        need(not any(turns.values()), "transposes only stacks of one shape")
        return Op("_npi_matmul", a, b, out=out)
    return Op(name, a, b, out=out, **turns)


def _adamw(name: str) -> Entry:
    def entry(*inputs: Any, out: list[Any], **attrs: Any) -> Op:
        weights, _, *states, rescale_grad = inputs
        many = isinstance(weights, list)
        for old, new in zip(states, out[1:], strict=True):
            same = all(a is b for a, b in zip(old, new, strict=True)) if many else old is new
            need(same, "updates its states in place")
        if not many:
            return Op(name, *inputs, out=out[0], **attrs)
        interleaved = [x for each in zip(*inputs[:-1], strict=True) for x in each]
        attrs["num_weights"] = len(weights)
        return Op(name, *interleaved, rescale_grad, out=out[0], **attrs)

    return entry


def _zipfian(classes: Array, *, out: list[Array], num_sampled: int, range_max: int) -> list[Op]:
    samples, *counts = out
    span = math.log(range_max + 1)

    def count(of: Array, into: Array) -> Op:
        wide = Op("Cast", of, dtype="float64")
        ratio = Op("broadcast_div", *(Op("_plus_scalar", wide, scalar=k) for k in (2.0, 1.0)))
        share = Op("_div_scalar", Op("log", ratio), scalar=span)
        return Op("_mul_scalar", share, out=into, scalar=num_sampled)

    drawn = Op("_random_uniform", low=0, high=span, shape=(num_sampled,), dtype="float64")
    whole = Op("Cast", Op("_minus_scalar", Op("exp", drawn), scalar=1), dtype="int64")
    draw = Op("_mod_scalar", whole, out=samples, scalar=range_max)
    return [draw, count(classes, counts[0]), count(samples, counts[1])]


TABLE: dict[str, Entry] = {
    **{name: _plain(name) for name in _SAME_NAME.split()},
    **{op: _plain(name) for op, name in (pair.split("=") for pair in _RENAMED.split())},
    # Arithmetic.
    "add": _promoting("broadcast_add", "_npi_add"),
    "add_n": lambda x, *, out, N: Op("add_n", *x, out=out, num_args=len(x)),
    "adds": _with_scalar("_plus_scalar"),
    "cast": lambda x, *, out, dst_type: Op("Cast", x, out=out, dtype=dst_type),
    "exp": _plain("exp"),
    "log": _by_base({-1: "log", 2: "log2", 10: "log10"}),
    "mul": _promoting("broadcast_mul", "_npi_multiply"),
    "muls": _with_scalar("_mul_scalar"),
    "nan_to_num": lambda x, **given: Op("_npi_nan_to_num", x, **given),
    "real_div": _promoting("broadcast_div", "_npi_true_divide"),
    "round": lambda x, **given: Op("_npi_around", x, **given),
    "select": _select,
    # Activations and gradients.
    "elu": lambda x, *, out, alpha: Op("LeakyReLU", x, out=out, act_type="elu", slope=alpha),
    "gelu_v2": _plain("LeakyReLU", act_type="gelu"),
    "hard_sigmoid": lambda x, **given: Op("hard_sigmoid", x, **given),
    "hard_sigmoid_grad": lambda g, x, **given: Op("_backward_hard_sigmoid", g, x, **given),
    "hardtanh": lambda x, *, out, min_val, max_val: Op(
        "clip", x, out=out, a_min=min_val, a_max=max_val
    ),
    "hardtanh_grad": lambda x, g, *, out, min_val, max_val: Op(
        "_backward_clip", g, x, out=out, a_min=min_val, a_max=max_val
    ),
    "leaky_relu": lambda x, *, out, negative_slope: Op(
        "LeakyReLU", x, out=out, act_type="leaky", slope=negative_slope
    ),
    "prelu": _prelu,
    "relu_grad": lambda g, x, *, out: _backward("_backward_relu", g, x, out),
    "sigmoid_grad": _from_output("_backward_sigmoid"),
    "softplus": _plain("Activation", act_type="softrelu"),
    "sqrt_grad": _from_output("_backward_sqrt"),
    "tanh_grad": _from_output("_backward_tanh"),
    # Along axes. The classic reductions cannot return a scalar.
    "arg_max_v2": _position("_npi_argmax"),
    "arg_min": _position("_npi_argmin"),
    "cumsum": lambda x, axis, *, out: Op(
        "_np_cumsum", x, out=out, axis=_axis(x, integers(axis)), dtype=out.dtype.name
    ),
    "reduce_all": _reduction("_np_all"),
    "reduce_any": _reduction("_np_any"),
    "reduce_max": _reduction("_np_max"),
    "reduce_mean": _reduction("_npi_mean"),
    "reduce_min": _reduction("_np_min"),
    "reduce_prod": _reduction("_np_prod"),
    "reduce_sum": _reduction("_np_sum"),
    "softmax_v2": lambda x, *, out, axes, half_to_float: Op(
        "softmax", x, out=out, axis=_axis(x, axes), dtype="float32" if half_to_float else None
    ),
    "log_softmax_v2": lambda x, *, out, axes: Op("log_softmax", x, out=out, axis=_axis(x, axes)),
    "softmax_grad": lambda y, g, *, out, axes: Op(
        "_backward_softmax", g, y, out=out, axis=_axis(y, axes)
    ),
    "log_softmax_grad": lambda g, y, *, out, axis: Op(
        "_backward_log_softmax", g, y, out=out, axis=_axis(y, axis)
    ),
    "mat_mul_v3": lambda a, b, *extras, out, transpose_x1, transpose_x2, offset_x: _product(
        "dot", a, b, extras, out, transpose_a=transpose_x1, transpose_b=transpose_x2
    ),
    "batch_mat_mul_v3": lambda a, b, *extras, out, adj_x1, adj_x2, offset_x: _product(
        "batch_dot", a, b, extras, out, transpose_a=adj_x1, transpose_b=adj_x2
    ),
    # Indexing.
    "concat_d": lambda x, *, out, concat_dim, N: Op(
        "Concat", *x, out=out, dim=concat_dim, num_args=len(x)
    ),
    "diagonal": lambda x, **given: Op("_np_diagonal", x, **given),
    "gather_v2": lambda x, indices, axis, *, out, negative_index_support: Op(
        "take",
        x,
        indices,
        out=out,
        axis=_axis(x, integers(axis)),
        mode="wrap" if negative_index_support else "clip",
    ),
    "transpose": lambda x, perm, *, out: Op(
        "_np_transpose", x, out=out, axes=tuple(integers(perm))
    ),
    # Optimisers and sampling.
    "adamw_update": _adamw("_adamw_update"),
    "mp_adamw_update": _adamw("_mp_adamw_update"),
    "multi_adamw_update": _adamw("_multi_adamw_update"),
    "multi_mp_adamw_update": _adamw("_multi_mp_adamw_update"),
    "apply_gradient_descent": lambda var, alpha, delta, *, out: Op(
        "sgd_update", var, delta, out=out, lr=alpha.flat[0].item()
    ),
    "uniform_like": lambda x, *, out, low, high: Op(
        "_random_uniform_like", x, out=out, low=low, high=high
    ),
    # Written in Python, in mxnet.ndarray.contrib.
    "isnan": lambda x, *, out: Op("broadcast_not_equal", x, x, out=out),
    "isinf": lambda x, *, out: Op("_equal_scalar", Op("abs", x), out=out, scalar=math.inf),
    "isfinite": lambda x, *, out: Op(
        "broadcast_logical_and",
        Op("_not_equal_scalar", Op("abs", x), scalar=math.inf),
        Op("broadcast_equal", x, x),
        out=out,
    ),
    "rand_zipfian": _zipfian,
}
