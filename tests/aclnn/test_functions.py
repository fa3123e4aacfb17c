"""The stand-in's operator functions, as a whole."""

import contextlib
from itertools import chain

from opconform._backends.aclnn import StandInBackend
from opconform._judge.verdict import judge_case
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from support.bundled import with_kernels


def test_every_function_finds_its_kernel():
    """The profile excuses a missing kernel, and so would excuse one that a function misnames."""
    with contextlib.closing(StandInBackend()) as backend:
        for op in with_kernels():
            if not backend.lacks(op):
                some = [judge_case(c, op, backend, Settings()) for c in probes(op, ["dtype"])]
                messages = [finding.message for result in some for finding in result.findings]
                assert [message for message in messages if "there is no" in message] == []
                more = (judge_case(c, op, backend, Settings()) for c in probes(op))
                assert any(result.status is Status.PASS for result in chain(some, more)), op.name
