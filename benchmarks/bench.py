"""Times every operator of the native library beside PyTorch on the CPU."""

from __future__ import annotations

import argparse
import contextlib
import functools
import math
import os
import platform
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np
import torch

import peer
import published
import report
from cases import Row, rows
from model_call import ModelCall
from model_rows import ModelRow, model_rows
from opconform._backends.base import Unsupported
from operands import Operands, memory
from opnative.abi import NativeLibrary, bundled_path
from report import Figure
from timing import native_call, pin_threads, race


class Bench:
    def __init__(self, threads: int) -> None:
        os.environ["OPCONFORM_THREADS"] = str(threads)
        torch.set_num_threads(threads)
        peer.keep_freed_memory()
        self._library = library = NativeLibrary(bundled_path())
        x = np.ones(2**23, np.float32)  # enough work to start every thread of either pool
        with library.plan(library.operators["abs"], [x], [x], {}) as planned:
            pin_threads(partial(planned.run, None), peer.as_tensor(x).abs_)
        self.machine = (
            f"{_processor()}, {os.cpu_count()} CPUs. opconform: {library.runtime_info()}. PyTorch "
            f"{torch.__version__}: {torch.backends.cpu.get_cpu_capability()}, {threads} threads."
        )

    def measure(self, row: Row | ModelRow) -> Figure:
        """Raises ValueError if the two libraries do not compute the same thing."""
        return self._of_matrix(row) if isinstance(row, Row) else self._of_model(row)

    def _of_model(self, row: ModelRow) -> Figure:
        call = ModelCall(row, self._library)
        with call.plan() as planned:
            ours = native_call(planned)
            if fault := call.disagreement(ours):
                raise ValueError(f"{row.op}, {row.label}, in {row.dtype}, beside PyTorch: {fault}")
            native, theirs = race(ours, call.peer)
        # The copy that moves about as many bytes lies in the same level of the cache.
        share = call.bytes / native / _copy_rate(round(math.log2(call.bytes / 8)))
        group, goal, share_goal = row.goal or (None, None, None)
        return Figure(*row.key, native, theirs, share, group, goal, self.machine, share_goal)

    def _of_matrix(self, row: Row) -> Figure:
        operands = Operands(row)
        with operands.plan(self._library) as planned:
            calls = [native_call(planned)]
            # PyTorch raises the second for a function that has no CPU kernel.
            with contextlib.suppress(Unsupported, NotImplementedError):
                theirs = peer.peer_call(operands)
                if fault := peer.disagreement(operands, calls[0], theirs):
                    raise ValueError(f"{row.op.name} in {row.dtype}, beside PyTorch: {fault}")
                calls.append(theirs)
            native, *others = race(*calls)
        share = operands.bytes / native / _copy_rate(row.power)
        group, goal = row.goal or (None, None)
        return Figure(*row.key, native, min(others, default=None), share, group, goal, self.machine)


@functools.cache
def _copy_rate(power: int) -> float:
    """Bytes read and written in a second by the faster of two copies of 2^power float32."""
    source, target = (memory(position, 4 << power).view(np.float32) for position in (0, -1))
    source[...] = 1
    threaded = partial(peer.as_tensor(target).copy_, peer.as_tensor(source))
    return 2 * source.nbytes / min(race(threaded, partial(np.copyto, target, source)))


def _processor() -> str:
    with contextlib.suppress(OSError, IndexError):
        return Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    return platform.machine()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", help="a name or pattern; repeatable")
    parser.add_argument("--dtype", action="append", help="of the main input; repeatable")
    parser.add_argument(
        "--power", action="append", type=int, choices=range(8, 29), metavar="N",
        help="time 2^N elements; repeatable; the default is 24 and 16",
    )  # fmt: skip
    parser.add_argument("--models", action="store_true", help="only the rows of real models")
    parser.add_argument("--threads", type=int, choices=range(1, 257), metavar="N")
    parser.add_argument("--save", type=Path, metavar="FILE", help="add each figure to this file")
    parser.add_argument("--resume", action="store_true", help="skip the rows that FILE has")
    parser.add_argument(
        "--write", type=Path, metavar="CSV",
        help="publish the figures, with all of FILE; a whole run writes results/kernels.csv",
    )  # fmt: skip
    return parser


def _run(selected: Sequence[Row | ModelRow], args: argparse.Namespace) -> list[str]:
    """Returns what went wrong."""
    figures = report.load(args.save) if args.save and args.save.exists() else {}
    bench, faults = Bench(args.threads or torch.get_num_threads()), []
    print(f"{bench.machine} Load average: {os.getloadavg()[0]:.1f}.")
    for row in selected:
        if args.resume and row.key in figures:
            continue
        try:
            figure = figures[row.key] = bench.measure(row)
        except ValueError as error:
            faults.append(str(error))
            continue
        print(report.line(figure), flush=True)
        if args.save:
            report.save(figure, args.save)
    print(f"\n{report.summary(list(figures.values()))}")
    if args.write and not faults:
        report.publish(list(figures.values()), args.write)
    return faults


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.resume and not args.save:
        parser.error("--resume needs --save")
    if not (args.write or args.op or args.dtype or args.power or args.models or args.threads):
        args.write = published.FILE
    powers = args.power or (() if args.models else (24, 16))
    offered: list[Row | ModelRow] = [row for power in powers for row in rows(power)]
    if args.models or not args.power:
        offered += model_rows()
    selected = [
        row
        for row in offered
        if any(fnmatchcase(row.key[0], pattern) for pattern in args.op or "*")
        and row.dtype in (args.dtype or [row.dtype])
    ]
    if not selected:
        parser.error("no row matches --op and --dtype; `opconform ops` lists the operators")
    try:
        sys.exit("\n".join(_run(selected, args)) or 0)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
