"""A page defines every symbol that it uses, and its formula computes what the contract does."""

import dataclasses
import re

import numpy as np
import pytest
from scipy import special

import opref
from opconform._site import mathematics
from opconform._site.calls import evaluate, example_call

OPERATORS = opref.operators()
# What a reader knows: the usual functions and constants, and the indices i, j and k.
KNOWN = """
    abs all any arccos arcsin arctan cos erf exp floor gcd ln log max min product range sin sqrt sum
    tan tanh trunc e inf pi NaN None atan2 i j k
"""
# The words of the formulas that are sentences.
ENGLISH = """
    a across after along an and anew another at axes axis before bits bool by channel column columns
    differs divided draw each element elements else even every first float floats for For fraction
    from greatest half if If in infinite integer integers is it its joined least list lowest
    mean member modulo nearest not number of one or other over own row sample second share sign
    bit size skips slice slices spans step the those ties to transposed truncated uniform Unless
    permutation
    imaginary part real unit
    constant DCR edge place reflect wrap
    block dtype rows
    as away codes finite float4 float8 format gate give group hifloat8 int32 linear most
    padding places power rounded that tile two under unless up within zero zeros
    attention bottom causal_conv1d False interleaved keys last page past position queries query rope
    scores sequence silu token True values
    value weight where which width with without
"""
NAME = r"(?<![A-Za-z_'])(?<![A-Za-z_]\d)[A-Za-z]\w*"
SIGN = r"(?:\*\*|[-+*/@<>]|[<>=!]=)"


def defined_in(text):
    patterns = (
        rf"(?<!if )({NAME}) = (?!\d+ (?!if)[a-z])",
        rf"({NAME})\(({NAME})\) = ",
        rf"({NAME}) (?:is the|be the|spans) ",
    )
    return {name for p in patterns for found in re.finditer(p, text) for name in found.groups()}


def symbols_in_formula(text):
    """The article is a symbol where it stands among operators."""
    return set(re.findall(NAME, text)) - set(ENGLISH.split()) | symbols_in_prose(text) & {"a"}


def symbols_in_prose(text):
    """Lone letters, and names that are called, are arguments, or stand beside an operator."""
    patterns = (
        r"(?<![A-Za-z_'-])(?<![A-Za-z_]\d)(?!(?<=\d)e-?\d)([b-zB-Z])\b(?!'s (?:pow|fmod))",
        rf"({NAME})\(",
        rf"\w\(-?({NAME})[,)]",
        rf"({NAME})\)* {SIGN} ",
        rf" {SIGN} \(*({NAME})",
    )
    return {name for pattern in patterns for name in re.findall(pattern, text)}


def undefined(op):
    def shown(found):
        return " ".join(" ".join(node.astext().split()) for node in found)

    formula, bound = shown(mathematics.formula(op)), shown(mathematics.bound(op))
    known = {*KNOWN.split(), *(part.name for part in (*op.inputs, *op.attrs, *op.outputs))}
    known |= defined_in(formula)
    missing = symbols_in_formula(op.formula) - known  # a formula stands on its own
    prose = " ".join([op.doc, op.bound, *(variant.doc for variant in op.variants)])
    prose = re.sub(r"as in C\b|910B|dt/dx", "", " ".join(prose.split()))
    return missing | symbols_in_prose(prose) - known - defined_in(f"{prose} {bound}")


def test_every_symbol_is_defined():
    assert {name: found for name, op in OPERATORS.items() if (found := undefined(op))} == {}


@pytest.mark.parametrize(
    ("change", "missing"),
    [
        ({"formula": "y = s * (g - x)"}, {"s", "g"}),
        ({"formula": "y = max(x, lo)"}, {"lo"}),
        ({"formula": "y = a * x"}, {"a"}),
        ({"formula": "y = softsign(x)"}, {"softsign"}),
        ({"bound": "(K + 4) * u * avg(abs(x)). K = 0 gives zeros."}, {"K"}),
        ({"bound": "2u * abs(quotient), or 4 * eps."}, {"quotient", "eps"}),
        ({"bound": "(K + 4) * u, where K is the number of terms."}, set()),
    ],
)
def test_a_new_symbol_is_noticed(change, missing):
    assert undefined(dataclasses.replace(OPERATORS["relu"], **change)) == missing


FUNCTIONS = vars(np) | {
    "ln": np.log,
    "max": np.maximum,
    "min": np.minimum,
    "mod": np.fmod,
    "NaN": np.nan,
    "erf": special.erf,
    "sigmoid": special.expit,
}


def as_python(formula):
    """Raises SyntaxError for a formula that is a sentence."""
    statements = []
    for line in formula.splitlines():
        if line.endswith(":"):  # when the rest applies
            continue
        line, _, first = line.partition(", with ")
        for text in re.split(r", (?=\w+ = )", f"{first}, {line}" if first else line):
            statements.append(re.sub(r", (?:else )?(?![^()]*\))", " else ", text))
    return compile("\n".join(statements), "formula", "exec")


def mismatches(op):
    """On the example's first element, moved about, with each sampled value of each attribute."""
    program, call = as_python(op.formula), example_call(op)
    rng = np.random.default_rng(0)
    samples = [{a.name: value} for a in op.attrs for value in a.samples]
    for attrs in [{}, *samples] * 4:
        attrs = {a.name: a.coerce(call.attrs.get(a.name, a.default)) for a in op.attrs} | attrs
        slots = [np.float32([rng.uniform(*part.domain or (-4, 4))]) for part in op.inputs]
        names = {part.name: np.float64(x[0]) for part, x in zip(op.inputs, slots, strict=True)}
        names |= attrs
        with np.errstate(all="ignore"):
            exec(program, FUNCTIONS, names)
        for part, (value, _) in zip(op.outputs, evaluate(op, slots, attrs), strict=True):
            if not np.allclose(float(names[part.name]), value, 1e-3, 1e-5, equal_nan=True):
                yield part.name, attrs


def is_computable(op):
    inputs = example_call(op).signature.inputs
    if not op.elementwise or op.random or op.inputs[0].many or set(inputs) != {"float32"}:
        return False
    try:
        as_python(op.formula)
    except SyntaxError:
        return False
    return "NaN, " not in op.formula.splitlines()[-1]  # "x is NaN" means something else to Python


def test_formulas_compute_what_the_contracts_do():
    computable = {name: op for name, op in OPERATORS.items() if is_computable(op)}
    assert {"adamw_update", "mp_adamw_update", "apply_adam_w", "exp"} < computable.keys()
    assert len(computable) > 80
    assert {n: found for n, op in computable.items() if (found := list(mismatches(op)))} == {}


def test_a_formula_that_always_clips_is_noticed():
    op = OPERATORS["adamw_update"]
    always = op.formula.replace(" if clip_gradient >= 0, else g", "")
    assert list(mismatches(dataclasses.replace(op, formula=always)))
