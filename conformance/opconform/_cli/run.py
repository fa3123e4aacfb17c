"""opconform run"""

import argparse
import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opconform._cli import options
from opconform._model.errors import UsageError
from opconform._model.settings import GoldenRole, Settings
from opconform._model.severity import LEVELS


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "run", _run)
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="case files, folders or .onnx models (default: bundled)",
    )
    add(
        "--backend",
        metavar="NAME",
        help="cpu (default), aclnn, aclnn-cpu, lib:FILE.so, cfunc:FILE.so, py:FILE.py, "
        "torch[:DEVICE], torchfn:FILE.py[:DEVICE], mxnet:FILE.so, onnxruntime, golden, "
        "or one that is installed",
    )
    options.add_filters(parser)
    options.add_probes(parser)
    options.add_plugins(parser)
    options.add_judge(parser)
    options.add_expect(parser)
    text = "an unsupported case fails the run, unless the profile declares it"
    add("--require-supported", action="store_true", help=text)
    text = "strict (default) fails on every severity, practical only on memory and wrong"
    add("--level", choices=LEVELS, help=text)
    options.add_seed(parser)
    options.add_compare(parser)
    text = "judge TTK goldens in plain numpy by a bound derived from them, not by TTK's rule"
    add("--derive-bounds", action="store_true", help=text)
    add("--timeout", type=options.seconds, metavar="SECONDS", help="for each call (default 60)")
    text = "diagnose every failure, even once enough like it have been"
    add("--diagnose-all", action="store_true", help=text)
    options.add_results(parser)
    options.add_dumps(parser)
    options.add_reports(parser)

    add = options.add_time(parser).add_argument
    add("--baseline", metavar="NAME", help="time this backend too, in turns; implies --time")

    options.add_workers(large := parser.add_argument_group("large suites"))
    add = large.add_argument
    add("--max-elements", type=options.count, metavar="N", help="skip cases with a larger tensor")
    add(
        "--max-memory",
        type=options.size,
        metavar="SIZE",
        help="for all jobs (default: what is free)",
    )
    add("--resume", action="store_true", help="go on with the --results file of a broken-off run")
    add("--rerun-failed", type=Path, metavar="FILE.jsonl", help="only the cases that failed there")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="only part I of N, from 1")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    # None tells an option that was left out, which --rerun-failed may supply, from its default.
    parser.set_defaults(**dict.fromkeys(vars(Settings())))


def _run(args: argparse.Namespace) -> int:
    """Run cases on a backend and judge the results."""
    from opconform._runner.workers import fork_server

    if not (args.scheduler or args.rerun_failed):  # the second may change the environment
        fork_server.shared.launch()

    from opconform._report import targets
    from opconform._report.results_file import read_results
    from opconform._runner.plan import ExecutionOptions
    from opconform._runner.rerun_failed import EarlierFailures
    from opconform._runner.session import run
    from opconform._suite.selection import Selection

    earlier = read_results(args.rerun_failed) if args.rerun_failed else None
    typed = {"ops": args.op, "ids": args.case, "probes": args.probes}
    typed |= {"dtypes": args.dtype, "quick": args.quick}
    if earlier:
        _recall(args, earlier.header)
    given = {name: value for name, value in vars(args).items() if value is not None}
    if args.baseline is not None:
        given["time"] = True
    settings = Settings.of((earlier.header if earlier else {}) | given)
    inputs = [*args.paths, *settings.files, args.results, args.rerun_failed]
    given["reports"] = targets.requested(given, inputs)
    args.plugin, args.soc, args.dim = settings.plugin, settings.soc, settings.dim
    args.backend, args.judge = settings.backend, settings.judge
    _check_goldens(settings)
    selection = dataclasses.replace(options.selection(args), diagnose_all=args.diagnose_all)
    if earlier:
        narrowed = Selection(**typed, plugin=settings.plugin, golden_role=settings.golden_role)
        given["earlier_failures"] = failures = EarlierFailures(
            earlier, narrowed, require_supported=settings.require_supported
        )
        if narrowed.dtypes or narrowed.quick:
            selection = dataclasses.replace(selection, left_out=failures.leave_out)
    fields = {field.name for field in dataclasses.fields(ExecutionOptions)}
    execution = ExecutionOptions(**{name: given[name] for name in fields & given.keys()})
    return run(selection, settings, execution, options.note)


def _check_goldens(settings: Settings) -> None:
    tested = settings.golden_role is GoldenRole.TESTED
    if tested and settings.judge == "golden":
        raise UsageError("--backend golden is judged by the contracts, so not by --judge golden")
    if (tested or settings.judge == "golden") and not settings.plugin:
        option = "--backend golden" if tested else "--judge golden"
        raise UsageError(f"{option} needs --plugin PATH, with the golden plug-ins")


def _recall(args: argparse.Namespace, header: Mapping[str, Any]) -> None:
    """Select what an earlier run did, and run as it did, unless the user says otherwise."""
    from opconform._report.rerun import PROBLEM, restore_environment

    if PROBLEM in header:
        raise UsageError("--rerun-failed: opconform verify wrote that file; give it --case instead")
    filters = header.get("filters", {})
    args.paths = args.paths or [Path(path) for path in header.get("paths", ())]
    if not args.case:  # or an operator that --case leaves out would count as asked for
        args.op = args.op or filters.get("op") or []
        args.case = [*(filters.get("case") or ()), *(filters.get("pattern") or ())]
        if not args.dtype:  # another dtype has another quick subset
            args.dtype = filters.get("dtype") or []
            args.quick = args.quick or bool(filters.get("quick"))
    args.probes = args.probes or filters.get("probes")
    args.opt_in = args.opt_in or filters.get("opt_in")
    args.thorough = args.thorough or bool(filters.get("thorough"))
    restore_environment(header.get("environment", {}))


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])
