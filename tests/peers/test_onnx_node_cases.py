"""The reference, the bundled kernels and ONNX Runtime on the node cases of the onnx package.

The files in onnx_cases/ list the exceptions. Each table has patterns of names, with reasons:

    unmapped     no contract takes the node
    loose        the recorded output is outside the bound, so ONNX's own tolerance judges it
    wrong        the recorded output is outside that tolerance too
    onnxruntime  ONNX Runtime fails the case
"""

import functools
import tomllib
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest

from opconform._backends import load_backend
from opconform._backends.base import Unsupported
from opconform._judge.check_case import check_case
from opconform._mappings.conversions import Inexpressible
from opconform._mappings.onnx.translation import call_of, records
from opconform._model.settings import Settings
from opconform._onnx.cases import case_of
from opref.bounds import rejected
from opref.dtypes import is_complex, is_float, round_to, widen
from support.onnx_cases import recorded_cases

pytestmark = pytest.mark.peers

NAMES = sorted({record.name for record in records() if "." not in record.name})
FILES = [tomllib.loads(p.read_text()) for p in Path(__file__).parent.glob("onnx_cases/*.toml")]
backend = functools.cache(load_backend)


def listed(table, case):
    return any(fnmatchcase(case.name, each) for file in FILES for each in file.get(table, ()))


@functools.cache
def translated(name):
    """Each case with its call, or with the reason why it has none."""
    found = []
    for case in recorded_cases(name):
        try:
            found.append((case, call_of(case.node())))
        except Inexpressible as reason:
            found.append((case, str(reason)))
    return found


def mapped(name):
    return [(case, found) for case, found in translated(name) if not isinstance(found, str)]


def in_variant(found):
    """The contract, as the ONNX operator reads it."""
    variant = next((v for v in found.op.variants if v.name == found.record.variant), None)
    return replace(found.op, function=variant.function) if variant else found.op


def close(case, got, recorded, ignored=False):
    """By the tolerance of ONNX's own runner, which allows bfloat16 two steps."""
    if got.shape != recorded.shape:
        return False
    if not (is_float(recorded.dtype.name) or is_complex(recorded.dtype.name)):
        return np.all((got == recorded) | ignored)
    rtol = max(case.rtol, 2**-6) if recorded.dtype.name == "bfloat16" else case.rtol
    with np.errstate(all="ignore"):
        near = np.isclose(widen(got), widen(recorded), rtol, case.atol, equal_nan=True)
    return np.all(near | ignored)


def standing(case, found):
    """The table in which the recorded outputs belong, if any, and what is amiss."""
    outputs = [y and y.value for y in found.outputs]
    complete = all(y is not None for y in outputs)
    call = replace(found.call, observed=tuple(outputs)) if complete else found.call
    estimates = in_variant(found).evaluate(call, [x and x.value for x in found.inputs])
    worst = None, ""
    for label, estimate, got in zip(found.outputs.labels, estimates, outputs, strict=True):
        if got is None or (estimate.test and not estimate.test(got)):
            continue
        golden = round_to(estimate.value, found.outputs[found.outputs.labels.index(label)].dtype)
        if golden.shape != got.shape:
            return "wrong", f"{label} is {got.shape}, not {golden.shape}"
        if (outside := rejected(estimate, got)).any():
            text = f"{label} has {got[outside][:3]}, where the reference has {golden[outside][:3]}"
            if not close(case, golden, got, ~outside):
                return "wrong", text
            worst = "loose", text
    return worst


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_reproduces(name):
    faults = []
    for case, found in translated(name):
        table, text = ("unmapped", found) if isinstance(found, str) else standing(case, found)
        if table and not listed(table, case):
            faults.append(f"{case.name} is {table}: {text}")
        elif table != "unmapped" and listed("unmapped", case):
            faults.append(f"{case.name} is listed as unmapped, but has a contract")
    assert not faults, "\n".join(faults)


def judged(name, backend_name):
    """The cases that the backend takes, each with its call and the evidence."""
    for case, found in mapped(name):
        if not backend(backend_name).lacks(found.op):
            try:
                made, op = case_of(case.name, found), in_variant(found)
                yield case, found, check_case(made, op, backend(backend_name), Settings())
            except Unsupported as reason:
                print(f"{case.name}: {reason}")


@pytest.mark.parametrize("name", NAMES)
def test_the_bundled_kernels_reproduce(name):
    faults = []
    for case, found, evidence in judged(name, "cpu"):
        if found.record.variant:  # the kernel follows the contract itself
            continue
        faults += [f"{case.name}: {finding.message}" for finding in evidence.findings]
        if evidence.findings or listed("wrong", case) or found.op.random:
            continue
        # Some cases record what ONNX leaves undefined too, such as a cast out of range.
        each = zip(evidence.outputs, found.outputs, evidence.estimates, strict=True)
        for got, recorded, estimate in each:
            if recorded and not close(case, got, recorded.value, estimate.unspecified):
                faults.append(f"{case.name}: {recorded.name} is outside ONNX's tolerance")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", NAMES)
def test_onnx_runtime_passes_as_the_backend_calls_it(name):
    faults = [
        f"{case.name}: {finding.message}"
        for case, _, evidence in judged(name, "onnxruntime")
        for finding in evidence.findings
        if not listed("onnxruntime", case)
    ]
    assert not faults, "\n".join(faults)


def test_most_node_cases_map_and_no_exception_is_stale():
    every = [case.name for name in NAMES for case, _ in translated(name)]
    count = sum(len(mapped(name)) for name in NAMES)
    print(f"{count} of {len(every)} node cases map")
    assert count >= 1400
    patterns = (pattern for file in FILES for table in file.values() for pattern in table)
    assert [p for p in patterns if not any(fnmatchcase(name, p) for name in every)] == []
