"""What the fuzzer draws, with no backend."""

from dataclasses import replace

import pytest

import opref
from opconform._casefiles import format_case, read_cases
from opconform._data import draw
from opconform._fuzz.cases import cases
from opconform._fuzz.search import Round, leaving_no_files


@pytest.fixture(autouse=True)
def _tidy():
    with leaving_no_files():
        yield


def drawn(name, size, seed="0", most=2000):
    return Round(cases(opref.get(name), most, 0), seed, size).cases()


@pytest.mark.parametrize(
    "name", ["hardtanh_grad", "cast", "reduce_sum", "gather_v2", "multi_adamw_update", "mat_mul_v3"]
)
def test_a_row_holds_all_of_a_drawn_case(tmp_path, name):
    op, found = opref.get(name), drawn(name, 20)
    assert len(found) > 3
    for case in found:
        (tmp_path / "case.csv").write_text(format_case(case, op))
        (again,) = read_cases([tmp_path / "case.csv"], {name: op}, note=print)
        calls, inputs = zip(*(draw(each, op, 0) for each in (case, again)), strict=True)
        assert calls[0] == calls[1]
        assert len({tuple(None if x is None else x.tobytes() for x in xs) for xs in inputs}) == 1
        assert len({(*(replace(t, source=None) for t in c.tensors),) for c in (case, again)}) == 1
        assert case.aliases == again.aliases


def test_draws_vary_in_every_way_within_the_limit():
    found = drawn("hardtanh_grad", 200)
    tensors = [tensor for case in found for tensor in case.tensors]
    strides = {stride for t in tensors if t.view for stride in t.view.strides}
    assert {t.dtype for t in tensors} >= {"float32", "float16", "bfloat16"}
    assert len({len(t.shape) for t in tensors}) > 3
    assert min(strides) < 0 < 1 < max(strides)
    assert 100 < max(t.size for t in tensors) <= 2000
    assert any(case.aliases for case in found)
    assert any(case.attrs for case in found)


def test_a_seed_decides_the_cases():
    first, same, other = ([case.id for case in drawn("add", 12, seed)] for seed in "001")
    assert first == same != other
