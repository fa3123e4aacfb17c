"""opconform ops"""

import argparse

from opconform._cli import options


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "ops", _ops)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="show these in full; other libraries' names do too"
    )
    options.add_plugins(parser)
    options.add_results(parser)


def _ops(args: argparse.Namespace) -> int:
    """List the operators, or show what a row needs to know about some."""
    from opconform._model.result import Result, Status
    from opconform._report.contract import describe
    from opconform._report.results_file import ResultsFile
    from opconform._suite.catalogue import catalogue

    known = catalogue(tuple(args.plugin))
    known.report(options.note)
    operators = known.operators
    chosen = known.require(args.names)
    width = 0 if chosen else max(map(len, operators))
    with ResultsFile(args.results, {"command": "ops"}) as file:
        for name in chosen or operators:
            op = operators[name]
            print(describe(op) if args.names else f"{name:{width}}  {op.summary}")
            file.write(Result(name, name, Status.OK))
    return 0
