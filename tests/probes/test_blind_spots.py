"""Over the whole catalogue, the data of a probe about shapes or layouts hides no gross fault."""

import numpy as np
import pytest

import opref
from opconform._data import choose
from opconform._data.unspecified import any_unspecified
from opconform._probes import probes
from opref.bounds import rejected
from opref.dtypes import is_float, round_to
from support.harness import sampled
from support.kernels import judge, kinds, right

# The input that each row is made from, so that its broadcast repeats them.
ROWS_FROM = {"avg_pool2d_grad": 0, "concat_d": 0, "compress": 0}
ROWS_FROM |= {"addbmm": 1, "conv3d_backprop_input_v2": 2}
GROUPS = ("size", "layout", "rank", "axis", "alias", "huge-offset")
# What these make of a slice of one element does not depend on it.
BLIND_TO_ONE = (
    "last_arg_max",
    "last_arg_min",
    "arg_max_v2",
    "arg_min",
    *("arg_max_with_value", "arg_min_with_value", "reduce_var", "reduce_std_v2"),
    "softmax_v2",
    "log_softmax_v2",
    *("cross_entropy", "cross_entropy_grad", "cross_entropy_with_log_prob", "hardmax"),
    *("softmax_cross_entropy_with_logits", "sparse_softmax_cross_entropy_with_logits"),
    *("cross_entropy_loss", "mvnv2", "batch_norm_grad_v3"),
    *("instance_norm", "mean_variance_normalize", "std", "variance"),
    *("batch_norm_grad", "instance_norm_grad", "layer_norm_grad", "layer_norm_grad_v3"),
)
# Their rows are copies of each other, or hold constants, whatever the data.
REPEATING = ("expand", "fill", "tile", "pad", "tril", "triu", "scatter_nd", "shape")
REPEATING += ("broadcast_to", "fills", "ones_like", "zeros_like", "eye", "get_shape", "pad_v2")
REPEATING += ("pad_v3", "mirror_pad", "space_to_batch_nd", "repeat_interleave", "concat_offset")

# Most of their results are zeros, or copies of a neighbour.
REPEATING += ("hardmax", "nll_loss_grad", "embedding_grad", "cummax", "cummin", "moe_permute")
REPEATING += ("embedding_dense_grad", "embedding_dense_grad_v2")
# They may find nothing, or the first place alone.
SEARCHING = ("non_zero", "compress", "masked_select_v3", "sparse_slice", "broadcast_gradient_args")


def finds_nothing(case, op, drawn):
    """Whether zeros are the right answer to what this call asks."""
    if op.name in ("eye", "zeros_like"):
        return op.name == "zeros_like"
    x = case.inputs[0]
    if op.name in SEARCHING:
        return drawn.estimates[0].value.size <= len(x.shape)
    if op.name == "adjacent_difference":  # which marks no first element
        return x.size == 1
    if op.name == "tensor_equal":  # where the shapes differ, or one tensor repeats its elements
        y = case.inputs[1]
        if x.size % 16 == 1 < x.size:  # or only the last elements do, by design
            return True
        return x.shape != y.shape or any(t.view and 0 in t.view.strides for t in (x, y))
    if op.name == "lin_space":  # whose only result may be a start of 0
        return case.outputs[0].size == 1
    return is_constant(case, op, drawn)


def is_constant(case, op, drawn):
    """Whether the operator allows this call no result but one."""
    x = case.inputs[0]
    if op.name in ("isnan", "isinf", "isfinite"):
        return not is_float(x.dtype)
    if op.name == "det":  # which is 0 where rows or columns repeat
        return bool(x.view) and 0 in x.view.strides[-2:]
    if op.name == "dynamic_quantize_linear":  # a lone value is one end of its own range
        return x.size == 1
    if op.name in ("attention", "attention_grad"):  # where one value stands for all keys
        return bool(case.inputs[2].view) and not case.inputs[2].view.strides[2]
    if op.name == "attention_varlen":  # likewise, or where a sequence has one key or none
        repeats = case.inputs[2].view and not case.inputs[2].view.strides[0]
        return repeats or np.diff(drawn.inputs[4]).min() < 2
    if op.name == "quant_update_scatter":  # where one update for all may fill the whole cache
        return bool(case.inputs[2].view) and 0 in case.inputs[2].view.strides
    if op.name == "signbit":
        return x.dtype.startswith(("uint", "bool"))
    if op.name == "batch_norm_grad_v3" and not drawn.call.attrs["is_training"]:
        return False
    if op.name in BLIND_TO_ONE or (op.reduces and drawn.call.attrs.get("exclusive")):
        axes = next(iter(op.reduces(drawn.call).values()))
        return all(x.shape[axis] == 1 or (x.view and not x.view.strides[axis]) for axis in axes)
    return False


def picks_alike(x, op, drawn):
    """Whether this call's indices, counts or attributes make two rows equal."""
    if op.name in ("diag_flat", "diag_v2") and drawn.call.attrs["diagonal"] < -1:
        return True  # the first rows are zeros
    if op.name == "repeat_interleave_grad" and not drawn.inputs[1].all():
        return True  # what was never repeated has zeros
    if op.name == "ragged_bin_count" and drawn.call.attrs["binary_output"]:
        return True  # a long row fills every bin
    if op.name in ("index", "index_fill") and 1 in x.shape:
        return True  # every index into such an axis is the same
    if op.name in ("lin_space", "unpack") and x.dtype not in ("float32", "float64"):
        return True  # among few values, neighbours are often equal
    if op.name == "softmax_cross_entropy_with_logits" and drawn.estimates[0].value.min() > 65520:
        return x.dtype == "float16"  # in which every loss overflows
    if op.name == "embedding" and x.shape[0] == 1:
        return True
    if op.name == "gather_elements" and x.shape[drawn.call.attrs["dim"]] == 1:
        return True
    return op.name == "gather_v2" and x.shape[drawn.inputs[2].item()] == 1


def repeats_rows(case, op, drawn):
    """Whether the output's rows are all made from the same elements."""
    if op.name in REPEATING or picks_alike(case.inputs[0], op, drawn):
        return True
    x = case.inputs[0]
    if op.name.endswith("_window"):  # which is as good as flat at both ends
        return True
    if op.name in ("add_layer_norm_quant", "add_rms_norm_dynamic_quant") and x.shape[-1] < 4:
        return True  # a short row has few codes that it can be
    if op.name.startswith("quantized_"):  # of whose few codes two rows often have the same
        return True
    if op.name in ("quantize", "mx_quant") or op.name.endswith(("_quant", "_quant_v2")):
        # Likewise, where a row is one code, or the two ends of its own range.
        is_short = case.outputs[0].size <= 2 * case.outputs[0].shape[0]
        return is_short or not all(x.view.strides if x.view else ())
    if op.name == "grouped_matmul_grad" and np.diff(drawn.inputs[2], prepend=0).min() == 0:
        return True  # every expert without rows has zeros
    if op.name == "kl_div_loss_grad" and case.inputs[2].shape != case.outputs[0].shape:
        return True
    source = case.inputs[ROWS_FROM[op.name]] if op.name in ROWS_FROM else None
    if source and source.view and 0 in source.view.strides:
        return True
    others = [t for t in case.inputs[1:] if t and not t.fixed and t.shape == x.shape]
    return all(t.view and 0 in t.view.strides for t in (x, *others))


def swapped(rows, other):
    rows = rows.copy()
    rows[[0, other]] = rows[[other, 0]]
    return rows


@pytest.mark.parametrize("name", sampled(opref.operators(), 8))
def test_zeros_and_swapped_rows_fail(name):
    op, hidden, judged = opref.get(name), [], 0
    for case in probes(op, GROUPS):
        drawn = choose(case, op, 0)
        if op.random:  # a sample has no order, and only a long one tells zeros from luck
            if case.outputs[0].size > 1000:
                judged += 1
                hidden += [] if judge(case, writes_zeros).status == "fail" else [case.id]
            continue
        # In a slice of equal elements, that one divides a rounding error by another.
        is_open = op.name in ("mean_variance_normalize", "mvnv2")
        is_open |= op.name == "ctc_loss_v2"  # past a sample's lengths
        is_open |= any(part.partial for part in op.outputs)
        assert is_open or not any_unspecified(drawn), case.id
        if not case.outputs[0].size or finds_nothing(case, op, drawn):
            continue
        judged += 1
        which = -1 if name == "concat_offset" else 0  # whose first member starts at 0
        estimate = drawn.estimates[which]
        first = np.array(round_to(estimate.value, case.outputs[which].dtype))
        faults = {"zeros": np.zeros_like(first)}
        if first.ndim and len(first) > 1 and not repeats_rows(case, op, drawn):
            faults |= {f"rows 0 and {other}": swapped(first, other) for other in (1, -1)}
        hidden += [(case.id, k) for k, got in faults.items() if not rejected(estimate, got).any()]
    assert hidden == []
    assert judged > 20 or name == "zeros_like"


def writes_zeros(call):
    for buffer in call.outputs:
        buffer.array[...] = 0


@pytest.mark.parametrize(
    ("name", "neutral"),
    [("reduce_sum", 0), ("reduce_mean", 0), ("reduce_max", -np.inf), ("arg_min", np.inf)],
)
def test_a_fold_that_drops_its_last_element_fails_at_every_length(name, neutral):
    def short(call):
        x = call.inputs[0].array
        last = x[-1].copy()
        x[-1] = neutral
        right(call)
        x[-1] = last

    lines = [
        case
        for case in probes(opref.get(name), ["size"])
        if is_float(case.inputs[0].dtype) and case.inputs[0].shape == (case.inputs[0].size,) != (1,)
    ]
    assert max(case.inputs[0].size for case in lines) > 32_768
    assert [case.id for case in lines if kinds(judge(case, short)) != {"value"}] == []
