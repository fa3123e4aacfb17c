"""The command line of `nox -s mutants`."""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from mutants import faults, page, rewrites, through_aclnn, uniform
from mutants.build import backend_for, build
from mutants.catalogue import FAULTS, OPERATORS, REWRITES, VARIABLE
from opconform._model.result import cause_of

SEEDS = 20
# Some faults fail hundreds of probes, and diagnosing them all takes most of the time.
MOST_FAILURES = 20


def main():
    options = _options()
    os.environ.pop(VARIABLE, None)
    with tempfile.TemporaryDirectory() as folder:
        library = build(folder)
        chosen = [f for f in FAULTS if not options.names or {f.name, f.defect} & {*options.names}]
        verdicts = _faults(chosen, library, options)
        problems = [f"{v.fault.name}: {v.complaint}" for v in verdicts if v.complaint]
        problems += through_aclnn.problems(verdicts, library, options.seed, options.jobs)
        if not options.names:
            problems += _rest(verdicts, library, options)
    print(*(f"FAILED {problem}" for problem in problems), sep="\n")
    return int(bool(problems))


def _options():
    parser = argparse.ArgumentParser("nox -s mutants --")
    parser.add_argument("names", nargs="*", help="only these faults or classes, with each finding")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--full", action="store_true", help="every probe under every seed")
    parser.add_argument("--write", action="store_true", help=f"update {page.PATH.name}")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    options = parser.parse_args()
    if unknown := {*options.names} - {name for f in FAULTS for name in (f.name, f.defect)}:
        parser.error(f"no fault or class is called {min(unknown)}")
    return options


def _faults(chosen, library, options):
    most = None if options.full or options.names else MOST_FAILURES

    def judge(fault):
        return faults.judge(fault, backend_for(library, fault.name), options.seed, most)

    verdicts = []
    with ThreadPoolExecutor(options.jobs) as threads:
        for verdict in threads.map(judge, chosen):
            verdicts.append(verdict)
            named = ", ".join(
                f"{n} {name or 'unnamed'}" for name, n in verdict.classes.most_common()
            )
            print(f"{verdict.fault.defect:13}{verdict.fault.name:24}{named}", flush=True)
            for result in verdict.results if options.names else ():
                cause = cause_of(result) or result.findings[0]
                print(f"    {result.id} [{getattr(cause, 'defect', None)}] {cause.message}")
    return verdicts


def _rest(verdicts, library, options):
    """The correct kernels, the usual way of testing, and the page."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(options.jobs, context) as pool:
        alarms = _false_alarms(pool, f"lib:{library}", options)
    broken = _uniform(context, library)
    tables = page.tables(verdicts, broken, {line.partition(",")[0] for line in alarms})
    print("", *tables.values(), sep="\n\n")
    problems = [f"false alarm: {line}" for line in alarms]
    if broken["baseline"]:
        problems.append("uniform data rejects the baseline, so what it catches proves nothing")
    text = page.PATH.read_text()
    if options.write:
        page.PATH.write_text(page.filled(text, tables))
    elif text != page.filled(text, tables):
        problems.append(f"{page.PATH.name} differs from these tables; --write updates it")
    return problems


def _false_alarms(pool, backend, options):
    runs = []
    for op in OPERATORS:
        for turn in range(SEEDS if options.full or rewrites.rewrites_of(op) else 1):
            arguments = [op, backend, options.seed + turn, options.full or turn == 0]
            runs.append(pool.submit(rewrites.alarms, *arguments))
    counts, found = zip(*(run.result() for run in runs), strict=True)
    alarms = [line for lines in found for line in lines]
    print(f"\ncorrect kernels: {len(alarms)} alarms in {sum(counts):,} verdicts over {SEEDS} seeds")
    return alarms


def _uniform(context, library):
    """The rules that each mutant breaks on uniform data. A crash breaks all."""
    ops = {"baseline": OPERATORS} | {r.name: r.ops for r in REWRITES}
    ops |= {fault.name: (fault.op,) for fault in FAULTS}
    broken = {name: set() for name in ops}
    for name in ops:
        backend = backend_for(library, name)
        with ProcessPoolExecutor(1, context) as pool:
            try:
                for op in ops[name]:
                    broken[name].update(pool.submit(uniform.failed_rules, op, backend).result())
            except BrokenProcessPool:
                broken[name].update(uniform.RULES)
    return broken
