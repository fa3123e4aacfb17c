"""Random formulas, evaluated in float32 in several orders, never leave their derived bounds."""

import functools

import ml_dtypes
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import special

from opref.bounds import rejected
from opref.derived import estimates, may_round
from support.harness import IN_FULL

F32 = np.float32
SIDE = 12
EXAMPLES = 30_000 if IN_FULL else 250

UNARY = {
    "exp": np.exp,
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "erf": special.erf,
    "sin": np.sin,
    "log": lambda x: np.log(np.abs(x)),
    "sqrt": lambda x: np.sqrt(np.abs(x)),
    "abs": np.abs,
    "negative": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "clip": lambda x: np.clip(x, -1, 1.5),
    "square": np.square,
    "cube": lambda x: x**3,
    "scaled": lambda x: 0.3 * x,
    "shifted": lambda x: x + 1.1,
    "rint": np.rint,
    "floor": np.floor,
    "transposed": np.transpose,
    "rolled": lambda x: np.roll(x, 1, 1),
    "sorted": np.sort,
    "largest": lambda x: np.broadcast_to(x.max(1, keepdims=True), x.shape),
    "best": lambda x: np.broadcast_to(np.take_along_axis(x, x.argmax(1)[:, None], 1), x.shape),
}
FOLDS = ("sum", "mean", "cumsum", "softmax", "mark")
BINARY = ("add", "subtract", "multiply", "divide", "maximum", "matmul", "where")
TERNARY = ("sum-of-three", "product-of-three", "times-a-sum", "multiply-add")

formulas = st.recursive(
    st.sampled_from("abc"),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from([*UNARY, *FOLDS]), inner),
        st.tuples(st.sampled_from(BINARY), inner, inner),
        st.tuples(st.sampled_from(TERNARY), inner, inner, inner),
    ),
    max_leaves=7,
)


class AsWritten:
    """The reference. Each kernel below overrides what it does in another way."""

    def evaluate(self, formula, *inputs):
        if isinstance(formula, str):
            return inputs["abc".index(formula)]
        name, *operands = formula
        function = (
            getattr(self, name.replace("-", "_"), None) or UNARY.get(name) or getattr(np, name)
        )
        return function(*(self.evaluate(operand, *inputs) for operand in operands))

    def total(self, x):
        return x.sum(1, keepdims=True)

    def sum(self, x):
        return np.broadcast_to(self.total(x), x.shape)

    def mean(self, x):
        return np.broadcast_to(x.mean(1, keepdims=True), x.shape)

    def cumsum(self, x):
        return np.cumsum(x, 1)

    def softmax(self, x):
        terms = np.exp(x - x.max(1, keepdims=True))
        return terms / self.total(terms)

    def mark(self, x):
        return may_round(x, "bfloat16")

    def where(self, a, b):
        return np.where(a > b, a + 1, b * 2)

    def sum_of_three(self, a, b, c):
        return a + b + c

    def product_of_three(self, a, b, c):
        return a * b * c

    def times_a_sum(self, a, b, c):
        return (a - b) * c

    def multiply_add(self, a, b, c):
        return a * b + c


class OneByOne(AsWritten):
    """Backwards and one term at a time, as a scalar loop."""

    def total(self, x):
        return functools.reduce(np.add, x.T[::-1])[:, None]

    def mean(self, x):
        return self.sum(x) * F32(1 / SIDE)

    def matmul(self, a, b):
        return functools.reduce(np.add, (a[:, k, None] * b[k] for k in range(SIDE)[::-1]))

    def mark(self, x):
        return x.astype(ml_dtypes.bfloat16).astype(F32)

    def sum_of_three(self, a, b, c):
        return a + (b + c)

    def product_of_three(self, a, b, c):
        return a * (b * c)


class Tuned(AsWritten):
    """In vectors of four, with fused multiply-adds, reciprocals and powers of two."""

    def total(self, x):
        return x.reshape(SIDE, -1, 4).sum(1).sum(1, keepdims=True)

    def mean(self, x):
        return self.sum(x * F32(1 / SIDE))

    def cumsum(self, x):
        for step in (1, 2, 4, 8):
            x = np.hstack([x[:, :step], x[:, step:] + x[:, :-step]])
        return x

    def softmax(self, x):
        terms = self.exp(x - x.max(1, keepdims=True))
        return terms * (1 / self.total(terms))

    def exp(self, x):
        return np.exp(x.astype(float)).astype(F32)

    def matmul(self, a, b):
        return functools.reduce(np.add, (a[:, k : k + 4] @ b[k : k + 4] for k in range(0, SIDE, 4)))

    def divide(self, a, b):
        return a * (1 / b)

    def cube(self, x):
        return x * x * x

    def sum_of_three(self, a, b, c):
        return (a + c) + b

    def multiply_add(self, a, b, c):
        return (a.astype(float) * b + c).astype(F32)


class InFloat64(AsWritten):
    def evaluate(self, formula, *inputs):
        return super().evaluate(formula, *(x.astype(float) for x in inputs))


def data(kind, rng):
    values = rng.uniform(-2, 2, (3, SIDE, SIDE))
    if kind == "integers":
        values = np.rint(3 * values) / 2
    elif kind == "magnitudes":
        values *= 10.0 ** rng.integers(-6, 7, values.shape)
    elif kind == "alike":
        values = 100 + values / 100
    elif kind == "tiny":
        values *= 10.0 ** rng.integers(-25, 1, values.shape)
    elif kind == "special":
        strewn = rng.choice([np.inf, -np.inf, np.nan, 0, 3e38], values.shape)
        values = np.where(rng.random(values.shape) < 0.02, strewn, values)
    return list(values.astype(F32))


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    formulas,
    st.sampled_from(["uniform", "integers", "magnitudes", "alike", "tiny", "special"]),
    st.integers(0, 1000),
)
def test_every_order_stays_inside_the_bound(formula, kind, seed):
    inputs = data(kind, np.random.default_rng(seed))
    reference = functools.partial(AsWritten().evaluate, formula)
    (estimate,) = estimates(reference, inputs, ["float32"])
    for kernel in (AsWritten(), OneByOne(), Tuned(), InFloat64()):
        with np.errstate(all="ignore"):
            got = np.array(kernel.evaluate(formula, *inputs), F32)
        wrong = rejected(estimate, got)
        assert not wrong.any(), (type(kernel).__name__, got[wrong][:3], estimate.value[wrong][:3])
