"""opconform fuzz"""

import argparse
import dataclasses

from opconform._cli import options
from opconform._model.settings import Settings


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "fuzz", _fuzz)
    add, count, seconds = parser.add_argument, options.count, options.seconds
    add("--backend", metavar="NAME", help="as for run (default cpu)")
    add("--op", action="append", dest="ops", metavar="NAME", help="only this operator; repeatable")
    text = "only the signatures with this dtype; repeatable"
    add("--dtype", action="append", dest="dtypes", metavar="NAME", help=text)
    add("--seconds", type=seconds, help="how long to search (default 60)")
    add("--shrink-seconds", type=seconds, metavar="SECONDS", help="for all failures (default 60)")
    add("--examples", type=count, metavar="N", help="stop an operator after so many draws")
    add("--max-elements", type=count, metavar="N", help="in a tensor (default 2097152)")
    options.add_plugins(parser)
    options.add_expect(parser)
    add("--soc", metavar="CHIP", help="the chip, for --expect")
    options.add_seed(parser)
    add(
        "--timeout",
        type=seconds,
        default=10.0,
        metavar="SECONDS",
        help="for each call (default 10)",
    )
    options.add_workers(parser)
    options.add_results(parser)
    options.add_dumps(parser)


def _fuzz(args: argparse.Namespace) -> int:
    """Draw random cases, and print each distinct failure as a small row."""
    from opconform._fuzz.session import FuzzOptions, fuzz
    from opconform._suite.catalogue import catalogue
    from opconform._suite.sieve import dtypes_named

    args.ops = catalogue(tuple(args.plugin)).require(args.ops or (), "--op")
    args.dtypes = dtypes_named(args.dtypes or ())
    given = {name: value for name, value in vars(args).items() if value is not None}
    fields = {field.name for field in dataclasses.fields(FuzzOptions)}
    fuzz_options = FuzzOptions(**{name: given[name] for name in fields & given.keys()})
    return fuzz(Settings.of(given), fuzz_options, options.note)
