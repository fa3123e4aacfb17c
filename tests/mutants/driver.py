"""The command line of `nox -s mutants`."""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial

from mutants import faults, page, reported, rewrites, shared_probes, through_aclnn, uniform
from mutants.build import backend_for, build
from mutants.catalogue import (
    FAULTS,
    LIBRARY_OPERATORS,
    REPORTED_KIND,
    REWRITES,
    RIGHT_BACKEND,
    RIGHT_OPERATORS,
    VARIABLE,
    LibraryFault,
)
from opconform._model.result import cause_of

SEEDS, BRIEF_SEEDS = 20, 3
# Some faults fail hundreds of probes, and diagnosing them all takes most of the time.
MOST_FAILURES = 4
LEAST_QUICK_SHARE = 0.9


def main():
    options = _options()
    os.environ.pop(VARIABLE, None)
    with tempfile.TemporaryDirectory() as folder:
        chosen = [_with_backend(fault, folder) for fault in _chosen(options)]
        library = build(folder) if any(isinstance(f, LibraryFault) for f in chosen) else None
        verdicts = _faults(chosen, library, options)
        problems = [f"{v.fault.name}: {v.complaint}" for v in verdicts if v.complaint]
        if compiled := [v for v in verdicts if isinstance(v.fault, LibraryFault)]:
            problems += through_aclnn.problems(
                compiled, library, options.seed, options.jobs, options.brief
            )
        if not options.names:
            alarms = _false_alarms(f"lib:{library}", options)
            problems += [f"false alarm: {line}" for line in alarms]
            if not options.brief:
                problems += quick_problems(verdicts) + _page(verdicts, alarms, library, options)
    print(*(f"FAILED {problem}" for problem in problems), sep="\n")
    return int(bool(problems))


def quick_problems(verdicts):
    missed = [verdict.fault.name for verdict in verdicts if not verdict.quick]
    caught = len(verdicts) - len(missed)
    print(f"\n--quick: {caught} of {len(verdicts)} caught", *missed, sep="\n    not ")
    if caught < LEAST_QUICK_SHARE * len(verdicts):
        return [f"--quick catches {caught} of {len(verdicts)}, under {LEAST_QUICK_SHARE:.0%}"]
    return []


def _options():
    parser = argparse.ArgumentParser("nox -s mutants --")
    parser.add_argument("names", nargs="*", help="only these faults or kinds, with each finding")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--full", action="store_true", help="every probe under every seed")
    parser.add_argument("--brief", action="store_true", help="some faults and seeds, no tables")
    parser.add_argument("--write", action="store_true", help=f"update {page.PATH.name}")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    options = parser.parse_args()
    if unknown := {*options.names} - {name for f in FAULTS for name in (f.name, f.kind)}:
        parser.error(f"no fault, class or kind is called {min(unknown)}")
    if options.write and (options.brief or options.names):
        parser.error("--write needs every fault")
    return options


def _chosen(options):
    if options.names:
        return [fault for fault in FAULTS if {fault.name, fault.kind} & {*options.names}]
    if options.brief:
        firsts = {fault.kind: fault for fault in reversed(FAULTS)}
        return [f for f in FAULTS if isinstance(f, LibraryFault) or f is firsts[f.kind]]
    return FAULTS


def _with_backend(fault, folder):
    if fault.kind != REPORTED_KIND:
        return fault
    record = next(each for each in reported.REPORTED if each.name == fault.name)
    return replace(fault, backend=reported.backend_for(record, folder))


def _backend(fault, library):
    return backend_for(library, fault.name) if isinstance(fault, LibraryFault) else fault.backend


def _faults(chosen, library, options):
    most = None if options.full or options.names else MOST_FAILURES

    def judge(fault):
        return faults.judge(fault, _backend(fault, library), options.seed, most)

    verdicts = []
    with ThreadPoolExecutor(options.jobs) as threads:
        for verdict in threads.map(judge, chosen):
            verdicts.append(verdict)
            named = ", ".join(
                f"{n} {name or 'unnamed'}" for name, n in verdict.classes.most_common()
            )
            quick = "quick" if verdict.quick else "-"
            print(f"{verdict.fault.kind:18}{verdict.fault.name:33}{quick:7}{named}", flush=True)
            for result in verdict.results if options.names else ():
                cause = cause_of(result) or result.findings[0]
                headline = cause.message.partition("\n")[0]
                print(f"    {result.id} [{getattr(cause, 'defect', None)}] {headline}")
    return verdicts


def _pool(jobs):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return ProcessPoolExecutor(jobs, context)


def _page(verdicts, alarms, library, options):
    """The tables, which set the probes beside the usual way of testing."""
    broken = _uniform([v.fault for v in verdicts], library, options.jobs)
    tables = page.tables(verdicts, broken, {line.partition(",")[0] for line in alarms})
    print("", *tables.values(), sep="\n\n")
    problems = []
    for name in ("baseline", "twin"):
        if broken[name]:
            problems.append(f"uniform data rejects the {name}, so what it catches proves nothing")
    text = page.PATH.read_text()
    if options.write:
        page.PATH.write_text(page.filled(text, tables))
    elif text != page.filled(text, tables):
        problems.append(f"{page.PATH.name} differs from these tables; --write updates it")
    return problems


def _false_alarms(backend, options):
    seeds = range(options.seed, options.seed + (BRIEF_SEEDS if options.brief else SEEDS))
    with _pool(options.jobs) as pool:
        runs = [pool.submit(*run) for run in _correct_runs(backend, seeds, options.full)]
        counts, found = zip(*(run.result() for run in runs), strict=True)
    alarms = [line for lines in found for line in lines]
    verdicts = f"{sum(counts):,} verdicts over {len(seeds)} seeds"
    print(f"\ncorrect kernels: {len(alarms)} alarms in {verdicts}")
    return alarms


def _correct_runs(backend, seeds, full):
    for seed in seeds if full else seeds[:1]:
        chosen = partial(shared_probes.for_correct_kernel, seed=seed, everything=full)
        for op, plugin in RIGHT_OPERATORS.items():
            yield rewrites.twin_alarms, op, plugin, seed, chosen(op, plugin)
        for op in LIBRARY_OPERATORS:
            yield rewrites.alarms, op, backend, seed, chosen(op, ())
    for op in () if full else filter(rewrites.rewrites_of, LIBRARY_OPERATORS):
        yield from ((rewrites.alarms, op, backend, seed) for seed in seeds)


def _uniform(planted, library, jobs):
    """The rules that each mutant breaks on uniform data. A crash breaks all."""
    rewritten = {"baseline": LIBRARY_OPERATORS} | {r.name: r.ops for r in REWRITES}
    runs = {
        name: [(op, backend_for(library, name)) for op in ops] for name, ops in rewritten.items()
    }
    runs["twin"] = [(op, RIGHT_BACKEND, plugin) for op, plugin in RIGHT_OPERATORS.items()]
    runs |= {f.name: [(f.op, _backend(f, library), f.plugin)] for f in planted}

    def broken(calls):
        with _pool(1) as pool:
            try:
                found = [pool.submit(uniform.failed_rules, *call).result() for call in calls]
            except BrokenProcessPool:
                return set(uniform.RULES)
        return set().union(*found)

    with ThreadPoolExecutor(jobs) as threads:
        return dict(zip(runs, threads.map(broken, runs.values()), strict=True))
