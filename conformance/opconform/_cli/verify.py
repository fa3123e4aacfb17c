"""opconform verify"""

import argparse
import ast
from pathlib import Path
from typing import Any

from opconform._cli import options
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._model.severity import LEVELS

_FLOATS = ("own", "float16", "bfloat16", "float32", "float64")
_PRECISIONS = {
    "compute": (_FLOATS, "the type of elementwise arithmetic"),
    "accumulate": (_FLOATS, "the type in which sums add"),
    "products": ((*_FLOATS, "tf32", "hf32"), "what a matrix product's factors are rounded to"),
}


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "verify", _verify)
    add = parser.add_argument
    text = "a KernelBench problem (.py) or a FlashInfer-Bench definition (.json)"
    add("problem", type=Path, metavar="PROBLEM", help=text)
    text = "the file with ModelNew, or the solution (default: the problem's own code)"
    add("candidate", nargs="?", type=Path, metavar="CANDIDATE", help=text)
    add("--scale-down", action="store_true", help="shrink the sizes until a probe is cheap")
    text = "give a constant or an axis this value; repeatable"
    add("--set", action="append", type=_setting, default=[], metavar="NAME=VALUE", help=text)
    add("--contiguous", action="store_true", help="leave out the probes that pass views")
    add("--keep-weights", action="store_true", help="leave weights of 0 and 1 as they are")
    add("--device", default="cpu", help="where the tensors lie, such as cuda:1 (default cpu)")
    text = "only the cases with this id, where * matches any text; repeatable"
    add("--case", action="append", default=[], metavar="PATTERN", help=text)
    text = "the dtype of the float inputs and weights (default: the problem's); repeatable"
    add("--dtype", action="append", default=[], metavar="NAME", help=text)
    add("--quick", action="store_true", help="only a few cases of each probe group")
    options.add_expect(parser)
    text = "strict (default) fails on every severity, practical only on memory and wrong"
    add("--level", choices=LEVELS, help=text)
    options.add_seed(parser)
    add("--timeout", type=options.seconds, metavar="SECONDS", help="for each call (default 60)")
    text = "worker processes (default: one per CPU up to 8, and one for a device)"
    add("--jobs", type=options.count, metavar="N", help=text)
    options.add_results(parser)
    options.add_dumps(parser)
    options.add_reports(parser)
    options.add_time(parser)

    text = "what the kernel may do; the default is float32, and own is the tensors' dtype"
    add = parser.add_argument_group("precision", text).add_argument
    for name, (choices, text) in _PRECISIONS.items():
        add(f"--{name}", choices=choices, help=text)


def _verify(args: argparse.Namespace) -> int:
    """Judge the kernel for a KernelBench or FlashInfer-Bench problem."""
    from opconform._problems.request import ProblemRequest
    from opconform._problems.session import run_problem
    from opconform._report import targets
    from opconform._runner.plan import ExecutionOptions
    from opconform._suite.selection import Selection

    given = vars(args)
    request = ProblemRequest(
        args.problem,
        args.candidate,
        scale_down=args.scale_down,
        constants=dict(args.set),
        dtypes=tuple(args.dtype),
        precisions={name: given[name] for name in _PRECISIONS if given[name]},
        device=args.device,
        contiguous=args.contiguous,
        keep_weights=args.keep_weights,
    )
    if args.results and args.results.resolve() in map(Path.resolve, request.files):
        raise UsageError(f"--results {args.results}: the command needs that file")
    needed = [*request.files, args.expect, args.results]
    execution = ExecutionOptions(
        jobs=args.jobs,
        results=args.results,
        reports=targets.requested(given | {"backend": str(request.files[-1])}, needed),
        dump_on_fail=args.dump_on_fail,
    )
    selection = Selection(
        ids=args.case, dtypes=args.dtype, thorough=bool(args.dtype), quick=args.quick
    )
    return run_problem(request, selection, Settings.of(given), execution, options.note)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        example = "such as batch_size=4 or 'input_shape=(3, 40)'"
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, {example}") from None
