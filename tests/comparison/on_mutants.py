"""The derived bounds on the planted faults and the correct rewrites of tests/mutants."""

import contextlib
import multiprocessing
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import opref
from comparison.bounds import derived
from comparison.judged import Judged
from comparison.on_probes import EDGES, ORDINARY, cases_of, results_of
from comparison.slack import USUAL, at_each_setting
from mutants import reported, shared_probes
from mutants.build import backend_for
from mutants.catalogue import FAULTS, REPORTED_KIND, REWRITES, VARIABLE, LibraryFault
from opconform._backends import load_backend
from opconform._backends.base import Inapplicable, Unsupported
from opconform._data import draw
from opconform._judge.check_case import check_case
from opconform._model.settings import Settings


def faults(library, folder):
    """By operator and fault. Those of plug-ins are no part of the catalogue."""
    found = {}
    for fault in (fault for fault in FAULTS if not fault.plugin):
        shared_probes.for_fault(fault)  # made once, for every fork to have
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            try:
                judged = pool.submit(_judge, fault, _backend(fault, library, folder)).result()
            except BrokenProcessPool:
                judged = Judged(faulty=True, caught=True)
        if not judged.faulty:
            raise RuntimeError(f"the stated bound does not catch {fault.name}")
        found[fault.op, fault.name] = judged
    return found


def _backend(fault, library, folder):
    if isinstance(fault, LibraryFault):
        return backend_for(library, fault.name)
    if fault.kind != REPORTED_KIND:
        return fault.backend
    return reported.backend_for(next(r for r in reported.REPORTED if r.name == fault.name), folder)


def _judge(fault, backend_name):
    """Runs probes until one that the fault fails still fails. That may crash the process."""
    op, backend, judged = opref.get(fault.op), load_backend(backend_name), Judged()
    for case in (case for part in shared_probes.for_fault(fault) for case in part):
        with contextlib.suppress(Unsupported, Inapplicable):
            evidence = check_case(case, op, backend, Settings())
            if any(finding.kind not in ("value", "warning") for finding in evidence.findings):
                return Judged(faulty=True, caught=True)  # no bound has a part in that
            if evidence.findings:
                _add(judged, op, case, evidence)
        if judged.caught:
            break
    return judged


def _add(judged, op, case, evidence):
    call, inputs = (evidence.call, evidence.inputs) if evidence.call else draw(case, op, 0)
    bounds = op.evaluate(call, inputs), derived(op, call, inputs)
    for stated, own, got in zip(*bounds, evidence.outputs, strict=True):
        judged.add(stated, {USUAL: own}, got)


def rewrites(library):
    """By operator and rewrite."""
    backend, found = load_backend(f"lib:{library}"), defaultdict(Judged)
    for op in map(opref.get, dict.fromkeys(name for each in REWRITES for name in each.ops)):
        for case in cases_of(op, ORDINARY + EDGES):
            call, inputs = draw(case, op, 0)
            stated, own = op.evaluate(call, inputs), at_each_setting(derived, op, call, inputs)
            for name in (each.name for each in REWRITES if op.name in each.ops):
                os.environ[VARIABLE] = name
                for i, got in enumerate(results_of(case, op, backend, call, inputs) or ()):
                    found[op.name, name].add(stated[i], own[i], got)
    os.environ.pop(VARIABLE, None)
    return dict(found)
