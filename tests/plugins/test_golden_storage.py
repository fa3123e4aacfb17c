"""Goldens get a contract's tensors as TTK would give them."""

from support.harness import opconform

GOLDENS = """
import numpy as np
__golden__ = {"kernel": {"get_shape": "sizes", "muls": "scaled"}}
def sizes(*tensors, **kwargs):
    return np.array([n for x in tensors for n in x.shape], np.int32)
def scaled(x, value, **kwargs):
    assert (x.dtype, x.shape) == (np.float16, (5, 2))
    return x * value
"""
FLAT_LISTS = """testcase_name,op_name,stc_inputs,stc_input_as_list_distribution,stc_input_dtypes
one,get_shape,"[[2,3]]",[1],['float32']
two,get_shape,"[[2,3],[7]]",[2],"['float32','float32']"
"""
PAIRS = """testcase_name,op_name,input_shapes,input_dtypes,attributes
pairs,muls,"(5,)",complex32,{'value':2.0}
"""


def test_a_legacy_rows_list_stays_flat_and_complex32_comes_in_pairs(tmp_path):
    for name, text in (("golden.py", GOLDENS), ("lists.csv", FLAT_LISTS), ("pairs.csv", PAIRS)):
        (tmp_path / name).write_text(text)
    words = ("lists.csv", "pairs.csv", "--plugin=golden.py", "--backend=golden")
    done = opconform(tmp_path, "run", *words)
    assert done.statuses() == dict.fromkeys(("one", "two", "pairs"), "pass"), done.out
