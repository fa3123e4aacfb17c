"""The command line. Command modules import the heavy parts only when they run."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from opconform._cli import (
    aclnn_home,
    check,
    docs,
    expect,
    fuzz,
    golden,
    merge,
    new_op,
    ops,
    report,
    run,
)
from opconform._errors import UsageError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    """Looks the release up only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from opconform._report.results_file import version

        print(f"opconform {version()}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="opconform", description="Judge tensor kernels against a reference.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the release and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (run, check, fuzz, expect, ops, new_op, golden, merge, report, docs, aclnn_home):
        module.add_to(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parser.parse_args(argv)
        return int(args.command(args))
    except UsageError as error:
        print(f"opconform: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("opconform: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:  # a full disk, say
        print(f"opconform: {error}", file=sys.stderr)
        return 2
