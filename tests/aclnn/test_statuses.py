"""Which of aclnn's answers are the contract's business."""

import pytest

import opref
from opconform._backends.aclnn_arguments import candidates
from opconform._backends.aclnn_statuses import refuser, unchecked
from opconform._backends.base import Rejected
from opconform._data import rng_for, unprepared
from opconform._judge.guarded_call import GuardedCall
from opconform._probes import probes


@pytest.mark.parametrize(
    ("name", "probe", "status", "excused"),
    [
        ("invert", "x-null", 561103, True),
        ("abs", "x-null", 561103, False),
        ("abs", "out-shape", 561103, True),
        ("abs", "out-shape", 0, False),
        ("abs", "out-shape", 361001, False),
        ("hard_swish", "rank-9", 0, True),
        ("abs", "rank-9", 0, False),
        ("abs", "rank-9", 561002, True),
        ("hardtanh_grad", "rank-9", 561002, False),
    ],
)
def test_a_status_that_cann_does_not_promise(name, probe, status, excused):
    op = opref.get(name)
    case = next(case for case in probes(op, ["invalid"]) if case.id.endswith(probe))
    attrs = {attr.name: attr.default for attr in op.attrs}
    call, _ = GuardedCall(case, op, attrs, unprepared(case, rng_for(case.id, 0))).repeatable()
    assert bool(unchecked(candidates(name, None)[0], call, status)) == excused


@pytest.mark.parametrize(
    ("message", "status", "found"),
    [
        ("aclnnAbsGetWorkspaceSize: nein", 161002, ("aclnnAbs", False)),
        ("aclnnAbsGetWorkspaceSize: no binary", 561103, ("aclnnAbs", False)),
        ("aclnnAbsGetWorkspaceSize: self not implemented for DT_BF16", 161002, ("aclnnAbs", True)),
        ("aclnnAbsGetWorkspaceSize: no package", 561112, None),
        ("aclnnAbs: the launch failed", 161002, None),
    ],
)
def test_which_refusals_may_be_about_a_dtype(message, status, found):
    assert refuser(Rejected(message, status)) == found
