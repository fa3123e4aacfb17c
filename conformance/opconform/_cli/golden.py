"""opconform gen-data and opconform compare-data"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opconform._cli import options
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._model.severity import LEVELS

if TYPE_CHECKING:
    from opconform._model.case import Case
    from opconform._model.result import Result
    from opconform._suite.catalogue import Catalogue

_NAMES = {
    "input": "input_{index}_{name}.bin",
    "golden": "golden_{index}_{name}.bin",
    "output": "output_{index}_{name}.bin",
}
_MOST_BYTES, _GUARD_BYTES = 1 << 20, 256


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "gen-data", _generate)
    add = parser.add_argument
    text = "an operator, or case files; with --op alone, the bundled rows and the probes"
    add("what", nargs="*", metavar="OP [SHAPE [DTYPE]] | PATH", help=text)
    add("--shape", help="of the operator's main input, such as 33,65 or '(9, 40)'")
    add("--attrs", default="{}", metavar="DICT", help="such as \"{'min_val': -0.7}\"")
    add("--range", default="", metavar="RANGES", help="as in input_data_ranges: '(-3, 3, nan)'")
    add("--out", type=Path, default=Path(), metavar="DIR", help="(default: the current folder)")
    options.add_filters(parser, "of the operator's main input; with files, only this dtype")
    options.add_probes(parser)
    options.add_plugins(parser)
    options.add_expect(parser)
    options.add_seed(parser)
    add("--max-elements", type=options.count, metavar="N", help="leave out larger tensors' cases")
    for kind, default in _NAMES.items():
        text = f"(default {default}; {{op}} and {{dtype}} are fields too)"
        add(f"--{kind}-name", default=default, metavar="TEMPLATE", help=text)
    add = parser.add_argument_group("memory images, in which probes are written").add_argument
    add("--guards", action="store_true", help="write rows, or a single case, in that way too")
    text = "for the tensors and guards of one call (default 1M)"
    add("--max-bytes", type=options.size, metavar="SIZE", help=text)
    text = f"on each side of each tensor (default {_GUARD_BYTES})"
    add("--guard-bytes", type=options.count, metavar="N", help=text)

    parser = options.new_command(commands, "compare-data", _compare)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="where gen-data wrote")
    text = "only the cases with this id, where * matches any text; repeatable"
    add("--case", action="append", default=[], metavar="PATTERN", help=text)
    options.add_plugins(parser)
    options.add_expect(parser)
    add("--soc", metavar="CHIP", help="the chip, for --expect")
    text = "an unsupported case fails the run, unless the profile declares it"
    add("--require-supported", action="store_true", help=text)
    text = "strict (default) fails on every severity, practical only on memory and wrong"
    add("--level", choices=LEVELS, help=text)
    options.add_compare(parser)
    options.add_results(parser)
    options.add_reports(parser)


def _generate(args: argparse.Namespace) -> int:
    """Write cases as files for a program or a board without Python, with a manifest."""
    from opconform._expectations.file import Expectations
    from opconform._golden.generate import Names, generate
    from opconform._model.case import Case
    from opconform._model.probe_ids import PREFIX
    from opconform._model.result import Result
    from opconform._report.publish import publish
    from opconform._report.words import counted
    from opconform._runner.capacity import admit, usable_memory
    from opconform._suite.catalogue import catalogue

    known, expectations = catalogue(tuple(args.plugin)), Expectations(_settings(args), options.note)
    items, filters = _selected(args, known)
    selected = [item for item in items if isinstance(item, Case)]
    names = Names(args.input_name, args.golden_name, args.output_name)
    as_images = args.guards or args.max_bytes or args.guard_bytes or not args.what
    as_images = as_images or any(not x.file and x.id.startswith(PREFIX) for x in selected)
    if as_images and names != Names(**_NAMES):
        raise UsageError(
            "probes and --guards give one file for each case, so they take no --*-name"
        )
    items = [expectations.admit(item) if isinstance(item, Case) else item for item in items]
    if not as_images:
        memory, most = usable_memory(), args.max_elements
        items = [admit(x, memory, None, most) if isinstance(x, Case) else x for x in items]
    cases = [item for item in items if isinstance(item, Case)]
    # A count of a model's nodes that had only these would say that none of them is usable.
    left_out = [replace(item, nodes=()) for item in items if isinstance(item, Result)]
    failed = bool(left_out) and publish(left_out, None, {})
    if as_images and cases:
        old, complete = _export(args, known, selected, cases, left_out, filters)
    else:
        old = generate(cases, known.operators, args.out, args.seed, names) if cases else []
        complete = bool(cases)
        print(f"wrote {counted(len(cases), 'case')} to {args.out}")
    if old:
        options.note(
            f"{counted(len(old), 'output file')} of an earlier run, such as {old[0]}, would "
            "pass for the next run's if that writes none: remove them first"
        )
    return int(failed or not complete)


def _selected(
    args: argparse.Namespace, known: "Catalogue"
) -> tuple[list["Case | Result"], dict[str, object]]:
    """The cases, and the filters that chose them."""
    from opconform._golden.request import requested_case

    is_one_case = args.shape or args.range or args.attrs != "{}"
    first = args.what[0] if args.what else None
    for_probes = args.probes in ("all", "only") or args.quick or args.thorough
    if first and len(args.what) == 1 and for_probes and not (is_one_case or Path(first).exists()):
        args.op, args.what, first = [*args.op, first], [], None
    if first is None and not (args.op or args.case):
        raise UsageError("name what to write: --op NAME, case files, or an operator and its shape")
    if first is None or (Path(first).exists() and not _means_operator(args, known)):
        if is_one_case:
            raise UsageError("--shape, --attrs and --range go with an operator, not files or --op")
        args.paths = [Path(path) for path in args.what]
        selection = options.selection(args)
        return list(selection.items(options.note, goldens=False)), selection.filters
    shape, dtype = (*args.what[1:], None, None)[:2]
    if args.what[3:]:
        raise UsageError("an operator is followed by a shape and a dtype, and no more")
    if args.probes in ("all", "only"):
        raise UsageError(f"probes have shapes of their own; for those, write --op {first}")
    last = args.dtype[-1] if args.dtype else None
    words = (shape or args.shape, dtype or last, args.attrs, args.range)
    args.paths = []
    return [requested_case(known, first, *words)], {"probes": "none"}


def _export(
    args: argparse.Namespace,
    known: "Catalogue",
    selected: Sequence["Case"],
    cases: Sequence["Case"],
    results: Sequence["Result"],
    filters: Mapping[str, object],
) -> tuple[list[Path], bool]:
    """Writes `cases`, which the profile leaves of the `selected`. `results` are of the others.

    Returns the results of an earlier run, and whether it wrote cases and met no error.
    """
    from opconform._golden.board.export import BoardLimits, Export
    from opconform._golden.board.images import MOST_GUARD
    from opconform._golden.board.scope import scope_of
    from opconform._model.tensor import ALIGNMENT
    from opconform._report.publish import publish
    from opconform._report.words import counted

    guard = args.guard_bytes or _GUARD_BYTES
    if guard % ALIGNMENT or guard > MOST_GUARD:
        raise UsageError(f"--guard-bytes takes a multiple of {ALIGNMENT}, up to {MOST_GUARD}")
    limits = BoardLimits(args.max_bytes or _MOST_BYTES, guard, args.max_elements)
    export = Export(args.out, known.operators, args.seed, limits)
    export.left_out.update(str(result.status) for result in results)
    for case in cases:
        export.add(case)
    if export.errors:
        publish(export.errors, None, {})
    about = {"paths": list(map(str, args.paths)), "filters": filters}
    old = export.finish(about | scope_of(selected, known.operators)) if export.entries else []
    print(
        f"wrote {counted(len(export.entries), 'case')} to {args.out}: {export.size / 1e6:,.1f} MB, "
        f"with up to {export.largest:,} bytes in a call"
    )
    for reason, count in export.left_out.most_common():
        print(f"left out {count:,}: {reason}")
    if export.entries:
        print(f"next: build {args.out / 'board.c'} with your board_kernel(), as board.h there says")
    if export.largest > _MOST_BYTES:
        options.note(f"the driver needs -DBOARD_MEMORY_BYTES={export.largest} for all of these")
    return old, bool(export.entries) and not export.errors


def _settings(args: argparse.Namespace) -> Settings:
    return Settings.of({**vars(args), "backend": "board"})


def _means_operator(args: argparse.Namespace, known: "Catalogue") -> bool:
    """For a first word that is also a file or a folder, such as the output of an earlier run."""
    first, *rest = args.what
    if first in known.operators:
        return bool(args.shape or rest)
    # Folders of case files are often called `matmul` or `softmax`, and may be listed together.
    with_shape = args.shape or (rest and not Path(rest[0]).exists())
    return bool(with_shape and known.named(first))


def _compare(args: argparse.Namespace) -> int:
    """Judge the outputs that were written beside gen-data's files."""
    from opconform._golden.session import compare_data
    from opconform._report import targets

    folder = args.folder.parent if args.folder.is_file() else args.folder
    settings = _settings(args)
    needed = [*settings.files, args.results, folder / "manifest.json", folder / "manifest.txt"]
    reports = targets.requested(vars(args), needed)
    return compare_data(folder, settings, args.case, args.results, reports, options.note)
