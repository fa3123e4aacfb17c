"""``python -m opnative stubs`` writes the .pyi files of a library's namespaces."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from opnative._api import stubs
from opnative._api.library import load


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m opnative")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("stubs", help="write the .pyi files")
    command.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if any is stale"
    )
    command.add_argument("--library", type=Path, help="a library other than the bundled one")
    command.add_argument("--output", type=Path, help="the package's folder (default: opnative's)")
    options = parser.parse_args(arguments)
    if options.library and not options.output:
        command.error("--library needs --output")
    folder = options.output or Path(__file__).parent
    try:
        files = stubs.render(load(options.library))
        stale = stubs.stale(files, folder)
        for path in stale:
            if not options.check:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(files[path].encode())
            print(f"{folder / path} is stale" if options.check else f"wrote {folder / path}")
    except OSError as error:
        parser.exit(2, f"{error}\n")
    if stale and options.check:
        print("Run the same command without --check to bring the stubs up to date.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
