"""The slack on honest kernels for formulas that the catalogue lacks: drawn ones, and fused ones."""

import functools
from collections import defaultdict

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from comparison.judged import Judged
from comparison.slack import at_each_setting
from derived import test_formulas as drawn
from opconform._data import draw
from opconform._probes import probes
from opref.derived import estimates
from opref.dtypes import FLOATS
from support import llm

FORMULAS = 1000
_KINDS = ("uniform", "integers", "magnitudes", "alike", "tiny", "special")
_GROUPS = ("dtype", "value", "slice", "accumulate")
_MOST_ELEMENTS = 2**14


def _add(judged, bounds, results):
    for own, got in zip(bounds, results, strict=True):
        judged.add(None, own, got)


@np.errstate(all="ignore")
def drawn_formulas():
    """By the formula, its data and the way to evaluate it."""
    examples, found = [], defaultdict(Judged)

    @settings(
        max_examples=FORMULAS,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(drawn.formulas, st.sampled_from(_KINDS), st.integers(0, 1000))
    def collect(formula, kind, seed):
        examples.append((formula, kind, seed))

    collect()
    for formula, kind, seed in examples:
        inputs = drawn.data(kind, np.random.default_rng(seed))
        reference = functools.partial(drawn.AsWritten().evaluate, formula)
        bounds = at_each_setting(estimates, reference, inputs, ["float32"])
        for kernel in (drawn.AsWritten, drawn.OneByOne, drawn.Tuned):
            got = np.array(kernel().evaluate(formula, *inputs), np.float32)
            _add(found[kernel.__name__, formula, kind, seed], bounds, [got])
    return dict(found)


@np.errstate(all="ignore")
def fused_kernels():
    """By the operator, the kernel's library and the dtype."""
    from opref._propagation.torch_front.tensor import array_of, tensor_of
    from support import llm_torch

    def on_tensors(function, *arrays, **attrs):
        results = function(*map(tensor_of, arrays), **attrs)
        return tuple(map(array_of, results)) if isinstance(results, tuple) else array_of(results)

    found = defaultdict(Judged)
    for op, (make, _) in llm.KERNELS.items():
        kernels = {"numpy": make()}
        if function := getattr(llm_torch, f"{op.name}_kernel", None):
            kernels["torch"] = functools.partial(on_tensors, function)
        for case in probes(op, _GROUPS):
            dtype, sizes = case.inputs[0].dtype, [x.size for x in case.tensors]
            if dtype not in FLOATS or not min(sizes) or max(sizes) > _MOST_ELEMENTS:
                continue
            call, inputs = draw(case, op, 0)
            bounds = at_each_setting(op.evaluate, call, inputs)
            for library, kernel in kernels.items():
                got = kernel(*inputs, **call.attrs)
                _add(found[op.name, library, dtype], bounds, got if type(got) is tuple else [got])
    return dict(found)
