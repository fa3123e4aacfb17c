"""Options that several commands share."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from opconform._model.settings import JUDGES, Settings

if TYPE_CHECKING:
    from opconform._suite.selection import Selection

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
_MOST_SECONDS = 7 * 24 * 3600
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
COMPARISONS = ("bound", "close", "mixed", "binary", "cosine")


def new_command(
    commands: Commands, name: str, function: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
    parser.set_defaults(command=function)
    return parser


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    if not 0 < _number(text) <= _MOST_SECONDS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of seconds above 0, and within a week"
        )
    return float(text)


def amount(text: str) -> float:
    if not _number(text) >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up, such as 2 or 0.5")
    return float(text)


def percent(text: str) -> float:
    if not (value := _number(text.strip().removesuffix("%"))) >= 0:
        message = f"{text!r} is not a percentage from 0 up, such as 10 or 2.5%"
        raise argparse.ArgumentTypeError(message)
    return value


def _devices(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r" *\d{1,4}( *, *\d{1,4})* *", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of device numbers, such as 0,1")
    return tuple(dict.fromkeys(map(int, text.split(","))))


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.upper())
    if not match or float(match[1]) * _UNITS[match[2]] < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 512M or 8G")
    return int(float(match[1]) * _UNITS[match[2]])


def _number(text: str) -> float:
    """NaN if it is none, which lies in no range."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def add_filters(parser: argparse.ArgumentParser, dtype_help: str = "only this dtype") -> None:
    add = parser.add_argument
    add("--op", action="append", default=[], metavar="NAME", help="only this operator; repeatable")
    text = "only the cases with this id, where * matches any text; repeatable"
    add("--case", action="append", default=[], metavar="PATTERN", help=text)
    add("--dtype", action="append", default=[], metavar="NAME", help=f"{dtype_help}; repeatable")
    add("--quick", action="store_true", help="only a few cases of each probe group and case file")
    add("--soc", metavar="CHIP", help="the chip, for soc_series and for --expect")
    text = "the size of a dimension that an .onnx file leaves open; repeatable"
    add("--dim", action="append", metavar="NAME=SIZE", help=text)


def add_probes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--probes",
        choices=("all", "none", "only"),
        help="run probes beside the rows, not at all, or alone (default: all if there is no PATH)",
    )
    text = "give every dtype all the probes that otherwise only the first gets"
    parser.add_argument("--thorough", action="store_true", help=text)
    for flag, group, text in (
        ("--long-axes", "long-axis", "probe each dimension past 2**21"),
        ("--huge-offsets", "huge-offset", "probe offsets past 2**31, on sparse mappings"),
        ("--all-float32", "all-float32", "probe all 2**32 float32 inputs of unary operators"),
    ):
        parser.add_argument(flag, action="append_const", const=group, dest="opt_in", help=text)


def add_plugins(parser: argparse.ArgumentParser) -> None:
    text = "a file or folder with your own operators or TTK golden plug-ins; repeatable"
    parser.add_argument("--plugin", action="append", default=[], metavar="PATH", help=text)


def add_judge(parser: argparse.ArgumentParser) -> None:
    text = "for rows that have a contract and a golden plug-in; auto (default) is the golden, "
    text += "unless release 0.1.0 had the contract"
    parser.add_argument("--judge", choices=JUDGES, help=text)


def add_expect(parser: argparse.ArgumentParser) -> None:
    text = "the backend's profile and known failures"
    parser.add_argument("--expect", metavar="FILE.toml", help=text)


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, metavar="FILE.jsonl", help="write JSON Lines here")


def add_dumps(parser: argparse.ArgumentParser) -> None:
    text = "save failing cases' arrays here, with a script that needs only numpy"
    parser.add_argument("--dump-on-fail", type=Path, metavar="DIR", help=text)


def add_reports(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reports").add_argument
    add("--junit", type=Path, metavar="FILE", help="JUnit XML for a CI system")
    add("--html", type=Path, metavar="FILE", help="one self-contained web page")
    add("--markdown", type=Path, metavar="FILE", help="a summary for a CI job's page")
    add("--csv", type=Path, metavar="FILE", help="a row per case, for a spreadsheet")


def add_time(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("speed")
    text = "time the kernel on the rows, the largest plain probes, or what --case names"
    group.add_argument("--time", action="store_true", help=text)
    return group


def add_workers(parser: argparse._ActionsContainer) -> None:
    text = "worker processes (default: one per CPU, but two on a device)"
    parser.add_argument("--jobs", type=count, metavar="N", help=text)
    text = "spread the workers over these devices, by default one on each"
    parser.add_argument("--devices", type=_devices, metavar="0,1,...", help=text)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the data (default 0)")


def add_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--compare",
        choices=COMPARISONS,
        default="bound",
        help="the operator's derived bound (default), or one of TTK's rules",
    )


def selection(args: argparse.Namespace) -> "Selection":
    from opconform._onnx.model import is_model
    from opconform._suite.onnx_names import contracts_for
    from opconform._suite.selection import Selection

    dims = args.dim or ()
    # Elsewhere PyTorch's and CANN's names come first, and some of those mean other contracts.
    for_onnx = vars(args).get("backend") == "onnxruntime" or any(map(is_model, args.paths))
    selection = Selection(
        args.paths,
        contracts_for(args.op, args.paths, dims) if for_onnx else args.op,
        args.case,
        args.soc,
        plugin=tuple(args.plugin),
        dtypes=args.dtype,
        quick=args.quick,
        dims=dims,
        golden_role=Settings.of(vars(args)).golden_role,
    )
    return (
        replace(selection, probes=args.probes, opt_in=args.opt_in or (), thorough=args.thorough)
        if "probes" in args
        else selection
    )


def note(text: str) -> None:
    from opconform._report.words import printable

    print(f"note: {printable(text)}", file=sys.stderr, flush=True)
