"""The covering array, and the pairs that an operator's probes really have."""

import itertools
import os
import subprocess
import sys

import pytest

import opref
from opconform._data.dimensions import dimension_sizes
from opconform._probes import probes
from opconform._probes.space.covering import covering_rows, unmet
from opconform._probes.space.paths import paths_of
from opconform._probes.space.sizes import EVERY_SIZE


def pairs(factors):
    for a, b in itertools.combinations(factors, 2):
        yield from ({a: x, b: y} for x, y in itertools.product(factors[a], factors[b]))


def test_every_pair_that_can_occur_is_in_one_of_few_rows():
    def allowed(row):
        return not (row.get("a") == 0 and row.get("b") == 0) and sum(row.values()) <= 17

    wanted = list(pairs(dict.fromkeys("abcdef", range(5))))
    rows = covering_rows(wanted, lambda x: x if allowed(x) else None, lambda r, x: allowed(r | x))
    assert [x for x in wanted if not any(x.items() <= row.items() for row in rows)] == [
        {"a": 0, "b": 0}
    ]
    assert all(map(allowed, rows))
    assert len(rows) < 60  # 25 is the least, and the whole product has 15,625


def test_a_combination_is_met_only_within_one_row():
    rows = [{"a": 0, "b": 0}, {"a": 1, "b": 1, "c": 0}]
    wanted = [{"a": 0, "b": 0}, {"a": 0, "b": 1}, {"b": 1, "c": 0}, {"c": 1}]
    assert list(unmet(wanted, rows)) == [{"a": 0, "b": 1}, {"c": 1}]


def size_class(n):
    limits = {1: "one", 15: "small", 128: "tile", 1024: "past 255", 32_767: "long"}
    return next((name for most, name in limits.items() if n <= most), "limit")


def conditions(case):
    """Read from the id, which the next test holds against the call."""
    _, _, _, dtypes, name = case.id.split("/")
    found = dict(word.split("=") for word in name.split(",") if "=" in word)
    return {"dtype": dtypes.split("-")[0], "path": name.split(",")[0]} | {
        key: size_class(int(x)) if key in ("M", "R", "N", "lead1") else x
        for key, x in found.items()
    }


SIZES = ("one", "small", "tile", "past 255", "long", "limit")
VIEWS = ("transposed", "step", "pitched", "misaligned", "reversed")
FLOATS = ("float32", "float16", "bfloat16")


@pytest.mark.parametrize(
    ("name", "factors"),
    [
        (
            "softmax_v2",
            {"M": SIZES, "R": SIZES, "x": VIEWS, "out": VIEWS, "dtype": FLOATS}
            | {"data": ("ones", "negative", "one-nan")},
        ),
        (
            "leaky_relu",
            {"lead1": SIZES, "N": SIZES, "x": (*VIEWS, "broadcast"), "out": VIEWS, "dtype": FLOATS}
            | {"data": ("edges",), "negative_slope": ("0.01",)},
        ),
    ],
)
def test_every_pair_of_conditions_occurs(name, factors):
    rows = [conditions(case) for case in probes(opref.get(name), ["crossed", "dimension"])]
    missing = [x for x in pairs(factors) if not any(x.items() <= row.items() for row in rows)]
    # Two long dimensions would be dear, and each one has met the other's small sizes.
    assert [x for x in missing if not set(x.values()) <= set(SIZES[1:])] == []


@pytest.mark.parametrize(
    ("name", "factors"),
    [
        ("relu", {"x": VIEWS, "dtype": FLOATS, "data": ("edges",)}),
        (
            "cumsum",
            {"x": VIEWS, "out": VIEWS, "dtype": FLOATS, "data": ("negative", "one-nan")}
            | {"reverse": ("True",), "R": ("small", "tile", "past 255")},
        ),
        ("bias_add", {"x": ("channels-last", "split-heads", "packed"), "dtype": FLOATS}),
    ],
)
def test_no_pair_occurs_only_where_a_dimension_of_1_takes_its_effect(name, factors):
    op = opref.get(name)
    cases = (c for c in probes(op, ["crossed"]) if min(dimension_sizes(c, op).values()) > 1)
    assert list(unmet(pairs(factors), map(conditions, cases))) == []


def test_an_id_says_what_the_call_is():
    op = opref.get("reduce_sum")
    for case in probes(op, ["crossed"]):
        name, x = case.id.split("/")[-1], case.inputs[0]
        sizes = ",".join(f"{key}={n}" for key, n in dimension_sizes(case, op).items())
        assert sizes in name
        assert bool(x.view) == (",x=" in name)
        assert ("x=reversed" in name or "x=flipped" in name) == bool(
            x.view and min(x.view.strides) < 0
        )
        assert ("keep_dims=True" in name) == bool(case.attrs.get("keep_dims"))


@pytest.mark.parametrize(
    "name", ["add", "layer_norm_v4", "batch_mat_mul_v3", "arg_min", "concat_d"]
)
def test_every_dimension_takes_every_size(name):
    op = opref.get(name)
    measured = [dimension_sizes(case, op) for case in probes(op, ["dimension"])]
    for dimension in measured[0].keys() - {"len(x)"}:
        assert {sizes.get(dimension) for sizes in measured} >= set(EVERY_SIZE[1:]), dimension


def test_every_form_of_the_catalogue_is_a_valid_call():
    for op in opref.operators().values():
        # A window has no tensor whose axes a form could name.
        assert paths_of(op) or all(part.const for part in op.inputs), op
        assert len(paths_of(op)) >= len(op.forms)
        for path in paths_of(op):
            # Some forms are for certain dtypes, as that of microscaled factors is.
            assert any(path.case(path.small, each) for each in op.signatures), (op, path.form)


@pytest.mark.parametrize(("name", "positions"), [("add", (0, 1, 2)), ("rms_norm", (0, 2))])
def test_every_operand_has_every_permutation(name, positions):
    orders = {}
    for case in probes(opref.get(name), ["view"]):
        for position, t in enumerate(case.tensors):
            if t.view and t.view.storage == t.size and min(t.view.strides) > 0:
                order = sorted(range(len(t.shape)), key=lambda axis: -t.view.strides[axis])
                orders.setdefault((position, len(order)), set()).add(tuple(order))
    for position in positions:
        for rank, count in ((3, 5), (4, 23)):
            assert len(orders[position, rank] - {tuple(range(rank))}) == count


def test_the_probes_are_the_same_in_every_process():
    code = (
        "import opref; from opconform._probes import probes;"
        "print([case.id for case in probes(opref.layer_norm_v4, ['crossed', 'model'])])"
    )
    env = os.environ | {"PYTHONHASHSEED": "1"}
    other = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert other == f"{[case.id for case in probes(opref.layer_norm_v4, ['crossed', 'model'])]}\n"
