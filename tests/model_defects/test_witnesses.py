"""The case that caught a defect still does, and passes the right kernels."""

import pytest

from model_defects.judging import default_cases, verdicts
from model_defects.kernels import PLANTED


@pytest.mark.parametrize("planted", [p for p in PLANTED if p.defects], ids=lambda p: p.op)
def test_each_witness_tells_its_defect_from_the_right_kernels(planted):
    caught = [defect for defect in planted.defects if defect.caught_by]
    ids = tuple(dict.fromkeys(defect.caught_by for defect in caught))
    cases = {case.id: case for case in default_cases(planted.op, ids)} if ids else {}
    for defect in caught:
        ((_, findings),) = verdicts(planted, defect.name, [cases[defect.caught_by]])
        assert findings, f"{defect.caught_by} no longer catches {defect.name}"
    for way in planted.right:
        assert [found for _, found in verdicts(planted, way, cases.values()) if found] == []
