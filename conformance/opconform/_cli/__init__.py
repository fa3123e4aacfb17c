"""The command line. Command modules import the heavy parts only when they run."""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from opconform._model.errors import UsageError
from opconform._report.interrupts import interrupts

# Modules of this package. `main` imports them, so that an early Ctrl-C finds it ready.
_COMMANDS = (
    *("run", "verify", "check", "fuzz", "expect", "ops", "new_op", "golden", "merge", "report"),
    *("docs", "aclnn_home"),
)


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
    _open_closed_streams()
    with interrupts.raising():
        try:
            code = _outcome(argv)
            interrupted = interrupts.received is not None
        except KeyboardInterrupt:
            interrupted = True
        with interrupts.held():
            if interrupted:
                code = _interrupted()
            _drop_unwritable_output()
    return code


def _outcome(argv: Sequence[str] | None) -> int:
    try:
        args = _parser().parse_args(argv)
        code = int(args.command(args))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has seen enough
        return 128 + signal.SIGPIPE
    except (UsageError, OSError) as error:  # the second for a full disk, say
        _say(" ".join(str(error).split()))
        return 2
    except SystemExit:  # after --help
        _drop_unwritable_output()
        raise
    except Exception:
        if interrupts.received is None:
            raise
        raise KeyboardInterrupt from None  # a library that was being imported has renamed it
    return code


def _parser() -> _Parser:
    parser = _Parser(prog="opconform", description="Judge tensor kernels against a reference.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the release and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in _COMMANDS:
        importlib.import_module(f"{__name__}.{name}").add_to(commands)
    return parser


def _interrupted() -> int:
    number = signal.Signals(interrupts.received or signal.SIGINT)
    for action in interrupts.cleanups:
        try:
            action()
        except UsageError as error:
            _say(str(error))
        except KeyboardInterrupt:
            break
    _say("interrupted" if number is signal.SIGINT else f"interrupted by {number.name}")
    return 128 + number


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"opconform: {text}", file=sys.stderr)


def _open_closed_streams() -> None:
    """Else the next file to be opened would take the place of one, and get what kernels print."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(2, "w", errors="backslashreplace", closefd=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritable_output() -> None:
    """Python would try again as it exits, complain, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
