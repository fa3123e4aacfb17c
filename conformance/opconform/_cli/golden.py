"""opconform gen-data and opconform compare-data"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opconform._cli import options
from opconform._model.errors import UsageError

if TYPE_CHECKING:
    from opconform._suite.catalogue import Catalogue

_NAMES = {
    "input": "input_{index}_{name}.bin",
    "golden": "golden_{index}_{name}.bin",
    "output": "output_{index}_{name}.bin",
}


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "gen-data", _generate)
    add = parser.add_argument
    add("what", nargs="+", metavar="OP [SHAPE [DTYPE]] | PATH", help="an operator, or case files")
    add("--shape", help="of the operator's main input, such as 33,65 or '(9, 40)'")
    add("--attrs", default="{}", metavar="DICT", help="such as \"{'min_val': -0.7}\"")
    add("--range", default="", metavar="RANGES", help="as in input_data_ranges: '(-3, 3, nan)'")
    add("--out", type=Path, default=Path(), metavar="DIR", help="(default: the current folder)")
    options.add_filters(parser, "of the operator's main input; with files, only this dtype")
    options.add_plugins(parser)
    options.add_seed(parser)
    for kind, default in _NAMES.items():
        text = "(default %(default)s; {op} and {dtype} are fields too)"
        add(f"--{kind}-name", default=default, metavar="TEMPLATE", help=text)

    parser = options.new_command(commands, "compare-data", _compare)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="where gen-data wrote"
    )
    options.add_plugins(parser)
    options.add_compare(parser)
    options.add_results(parser)


def _generate(args: argparse.Namespace) -> int:
    """Write seeded inputs and goldens as raw .bin files, with a manifest."""
    from opconform._golden.generate import Names, generate
    from opconform._golden.request import requested_case
    from opconform._model.case import Case
    from opconform._model.result import Result
    from opconform._report.publish import publish
    from opconform._report.words import counted
    from opconform._runner.capacity import admit, usable_memory
    from opconform._suite.catalogue import catalogue

    known, first = catalogue(tuple(args.plugin)), args.what[0]
    items: list[Case | Result]
    if Path(first).exists() and not _means_operator(args, known):
        if args.shape or args.range or args.attrs != "{}":
            raise UsageError("--shape, --attrs and --range go with an operator, not files")
        args.paths = [Path(path) for path in args.what]
        items = list(options.selection(args).items(options.note, goldens=False))
    else:
        shape, dtype = (*args.what[1:], None, None)[:2]
        if args.what[3:]:
            raise UsageError("an operator is followed by a shape and a dtype, and no more")
        last = args.dtype[-1] if args.dtype else None
        words = (shape or args.shape, dtype or last, args.attrs, args.range)
        items = [requested_case(known, first, *words)]

    memory = usable_memory()
    items = [admit(item, memory) if isinstance(item, Case) else item for item in items]
    cases = [item for item in items if isinstance(item, Case)]
    # A count of a model's nodes that had only these would say that none of them is usable.
    left_out = [replace(item, nodes=()) for item in items if isinstance(item, Result)]
    failed = bool(left_out) and publish(left_out, None, {})
    if cases:
        names = Names(args.input_name, args.golden_name, args.output_name)
        if old := generate(cases, known.operators, args.out, args.seed, names):
            options.note(
                f"{counted(len(old), 'output file')} of an earlier run, such as {old[0]}, would "
                "pass for the next run's if that writes none: remove them first"
            )
    print(f"wrote {counted(len(cases), 'case')} to {args.out}")
    return int(failed or not cases)


def _means_operator(args: argparse.Namespace, known: "Catalogue") -> bool:
    """For a first word that is also a file or a folder, such as the output of an earlier run."""
    first, *rest = args.what
    if first in known.operators:
        return bool(args.shape or rest)
    # Folders of case files are often called `matmul` or `softmax`, and may be listed together.
    with_shape = args.shape or (rest and not Path(rest[0]).exists())
    return bool(with_shape and known.named(first))


def _compare(args: argparse.Namespace) -> int:
    """Judge the .bin outputs that were written beside gen-data's files."""
    from opconform._golden import manifest
    from opconform._golden.compare import judge
    from opconform._model.result import EXECUTED
    from opconform._report.publish import publish
    from opconform._suite.catalogue import catalogue

    folder = args.folder.parent if args.folder.is_file() else args.folder
    results = [
        judge(case, catalogue(tuple(args.plugin)).operators, folder, args.compare)
        for case in manifest.read(folder)
    ]
    failed = publish(results, args.results, {"command": "compare-data", "compare": args.compare})
    judged = any(result.status in EXECUTED for result in results)
    if not (judged or failed):
        options.note("no case was judged, so the comparison fails")
    return int(failed or not judged)
