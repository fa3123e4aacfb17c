"""Sums that are added in another order on each run."""

import itertools

import numpy as np
import pytest

import opconform
from support.harness import opconform as command

ROWS = 'testcase_name,op_name,input_shapes,input_dtypes\nrow,l2_loss,"(4099,)",float32\n'
SHUFFLING = """
import numpy as np
order = np.random.default_rng(0)
def l2_loss(x):
    return np.cumsum(order.permutation(x.ravel() * x.ravel()))[-1] / 2
"""
shuffler = np.random.default_rng(0)


@opconform.reference(shapes="M N", dtypes=["float32"])
def row_sums(x):
    return x.sum(-1)


def in_any_order(x):
    return np.cumsum(shuffler.permutation(x, axis=1), axis=1)[:, -1]


def kinds(kernel, profile, folder, op=row_sums):
    (folder / "x.toml").write_text(f"format = 1\n[profile]\n{profile}")
    options = {"isolate": False, "cases": ["probe/*/dtype/float32/*"], "expect": folder / "x.toml"}
    failures = opconform.verify(kernel, op, **options).failures
    return {finding.kind for case in failures for finding in case.findings} - {"cause"}


@pytest.mark.parametrize("declared", ["true", '["row_sums"]'])
def test_they_pass_where_they_are_declared(declared, tmp_path):
    assert kinds(in_any_order, f"atomic_sums = {declared}", tmp_path) == set()


@pytest.mark.parametrize("declared", ["false", "[]", '["relu"]'])
def test_they_fail_elsewhere(declared, tmp_path):
    assert kinds(in_any_order, f"atomic_sums = {declared}", tmp_path) == {"nondeterministic"}


def test_an_update_that_is_lost_in_a_later_run_fails(tmp_path):
    calls = itertools.count()

    def racing(x):
        return in_any_order(x[:, 1:] if next(calls) % 3 == 2 else x)

    assert "value" in kinds(racing, "atomic_sums = true", tmp_path)


def test_an_output_that_is_added_to_without_zeroing_fails(tmp_path):
    def adding(x, out):
        out += in_any_order(x)

    assert "value" in kinds(adding, "atomic_sums = true", tmp_path)


def test_an_elementwise_operator_must_still_repeat(tmp_path):
    def jittering(x):
        y = np.exp(x.astype(np.float64)).astype(x.dtype)
        return np.where(shuffler.random(x.shape) < 0.5, y, np.nextafter(y, 0))

    assert kinds(jittering, "atomic_sums = true", tmp_path, "exp") == {"nondeterministic"}


def test_a_failure_names_the_key_and_a_draft_has_it(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "k.py").write_text(SHUFFLING)
    words = ("run", "rows.csv", "--backend", "py:k.py")
    assert "atomic_sums" in command(tmp_path, *words).out
    command(tmp_path, "expect", "results.jsonl", "-o", "x.toml", results=False)
    draft = (tmp_path / "x.toml").read_text()
    assert 'atomic_sums = ["l2_loss"]' in draft
    assert "[[known]]" not in draft
    assert command(tmp_path, *words, "--expect", "x.toml").statuses() == {"row": "pass"}
