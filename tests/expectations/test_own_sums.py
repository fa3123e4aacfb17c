"""`sums_in_own_dtype` admits a 16-bit accumulator, and no wrong sum."""

import numpy as np
import pytest

import opconform

CASES = ["probe/row_sums/dtype/*/ordinary"]


@opconform.reference(shapes="M N", largest={"N": 9}, dtypes=["float32", "float16"])
def row_sums(x):
    return x.sum(-1)


def one_by_one(x):
    return np.cumsum(x, axis=1, dtype=x.dtype)[:, -1]


def failing_dtypes(kernel, profile, folder):
    (folder / "x.toml").write_text(f"format = 1\n[profile]\n{profile}")
    options = {"isolate": False, "cases": CASES, "expect": folder / "x.toml"}
    return {
        case.id.split("/")[3] for case in opconform.verify(kernel, row_sums, **options).failures
    }


@pytest.mark.parametrize("declared", ["true", '["row_sums"]'])
def test_it_passes_where_it_is_declared(declared, tmp_path):
    assert failing_dtypes(one_by_one, f"sums_in_own_dtype = {declared}", tmp_path) == set()


@pytest.mark.parametrize(
    "profile", ['sums_in_own_dtype = ["relu"]', "arithmetic_in_own_dtype = true"]
)
def test_it_fails_elsewhere(profile, tmp_path):
    assert failing_dtypes(one_by_one, profile, tmp_path) == {"float16"}


def test_a_lost_term_and_a_narrow_sum_of_float32_still_fail(tmp_path):
    def narrowed(x):
        return one_by_one(x.astype(np.float16)).astype(x.dtype)

    profile = "sums_in_own_dtype = true"
    assert failing_dtypes(narrowed, profile, tmp_path) == {"float32"}
    assert failing_dtypes(lambda x: one_by_one(x[:, 1:]), profile, tmp_path) == {
        "float32",
        "float16",
    }
