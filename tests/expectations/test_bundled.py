"""No bundled file excuses a kernel that returns zeros. This needs none of the libraries."""

import functools
import tomllib
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import opref
from opconform._backends.base import TakesEncoded
from opconform._checks.profiled import under_profile
from opconform._expectations.file import Expectations
from opconform._judge.check_case import check_case
from opconform._judge.known_failures.filtering import KnownFailureFilter
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.settings import Settings
from opconform._model.tensor import first_dtypes, spec_of
from opconform._probes import probes
from opref.dtypes import round_to
from support.harness import ROOT, sampled

FILES = sorted(path.name for path in (ROOT / "expectations").glob("*.toml"))

# CANN's goldens are no kernels: their file lists where they and the contracts part.
OF_KERNELS = [name for name in FILES if name != "cann-goldens.toml"]


class Zeroes(TakesEncoded):
    """Right, but for one output."""

    def __init__(self, output):
        self.output, self.answers = output, {}

    def run(self, call):
        inputs = [b and b.tensor.decode(b.array).copy() for b in call.inputs]
        key = repr(call.attrs), *(x is not None and (x.shape, x.tobytes()) for x in inputs)
        if key not in self.answers:
            self.answers[key] = self.answer(call, inputs)
        for buffer, values in zip(call.outputs, self.answers[key], strict=True):
            buffer.array[...] = buffer.tensor.encode(round_to(values, buffer.tensor.dtype))

    def answer(self, call, inputs):
        names = [part.name for part in call.outputs.parts]
        if set(names) == {self.output}:
            return [np.zeros(buffer.tensor.shape) for buffer in call.outputs]
        given = zip(call.inputs, inputs, strict=True)
        specs = call.inputs.like(b and spec_of(b.tensor, x) for b, x in given)
        dtypes = first_dtypes(call.outputs.like(buffer.tensor for buffer in call.outputs))
        omitted = [part.name for part in call.op.outputs if part.name not in names]
        estimates = call.op.evaluate(call.op.plan(specs, call.attrs, dtypes, omitted), inputs)
        return [
            np.zeros_like(each.value) if name == self.output else each.value
            for name, each in zip(names, estimates, strict=True)
        ]


@functools.cache
def expectations(path):
    return Expectations(Settings(expect=str(path)), print)


def zeros_fail(case, op, output):
    """A diagnosis takes many more calls, and matters only to the cause of wrong values."""
    backend, settings, profile = Zeroes(output), Settings(), case.options.profile
    known, profiled = profile.known if profile else (), under_profile(op, profile)
    evidence = check_case(case, profiled, backend, settings)
    if not evidence.findings:
        return False
    if any(entry.causes and "value" in entry.kinds for entry in known):
        return judge_case(case, op, backend, settings).status == "fail"
    entries = KnownFailureFilter(known, profiled, backend, settings, lambda control: None)
    return not entries.covering(case, evidence)


def excused(path, name):
    """Where zeros fail, but not under the file: the dtypes of x and y, and the output."""
    op, groups = opref.get(name), defaultdict(list)
    for case in probes(op, ["dtype", "value"]):  # ordinary data is first, and nearly always decides
        if isinstance(admitted := expectations(path).admit(case), Case):
            for part in case.outputs.parts:
                groups[case.tensors[0].dtype, case.outputs[0].dtype, part.name].append(
                    (case, admitted)
                )
    assert groups
    # Or a kernel of zeros would count as one that lacks the complex dtypes.
    op = replace(op, signatures=tuple(replace(each, optional=False) for each in op.signatures))
    one_in = 1 + len(groups) // 60  # cast has hundreds
    return [
        (*dtypes, output)
        for (*dtypes, output), cases in sampled(groups.items(), one_in, lambda item: str(item[0]))
        if not any(zeros_fail(admitted, op, output) for _, admitted in cases)
        # Zeros may be right, as for isinf of an integer.
        and any(zeros_fail(case, op, output) for case, _ in cases)
    ]


def concerned(path):
    """The operators that an entry names, or whose bound the profile loosens by name."""
    content = tomllib.loads(path.read_text())
    profile = content.get("profile", {})
    entries = [*content.get("known", ()), *profile.get("approximate", ())]
    entries += [each for each in profile.get("variant", ()) if each.get("or_contract")]
    return sorted({str(name) for entry in entries for name in np.ravel(entry["op"])})


@pytest.mark.parametrize("name", FILES)
def test_no_budget_admits_zero(name):
    notes = []
    Expectations(Settings(expect=str(ROOT / "expectations" / name), soc="any"), notes.append)
    assert notes == []


CONCERNED = [(name, op) for name in OF_KERNELS for op in concerned(ROOT / "expectations" / name)]


@pytest.mark.parametrize(("name", "op"), sampled(CONCERNED, 2))
def test_an_output_of_zeros_fails_in_every_dtype(name, op):
    assert excused(ROOT / "expectations" / name, op) == []


@pytest.mark.parametrize(
    ("op", "dtype", "output"),
    [("neg", "complex64", "y"), ("cast", "float4_e2m1", "y"), ("rms_norm", "float16", "rstd")],
)
def test_an_entry_that_excuses_zeros_is_noticed(tmp_path, op, dtype, output):
    entry = f'op = "{op}"\ndtype = "{dtype}"\nmessage = "* of {output} *"\nreason = "any value"'
    (tmp_path / "x.toml").write_text(f"format = 1\n[[known]]\n{entry}")
    assert {(given, name) for given, _, name in excused(tmp_path / "x.toml", op)} == {
        (dtype, output)
    }
