"""opconform new-op"""

import argparse
import keyword
import re
import shlex
from pathlib import Path

from opconform._cli import options
from opconform._model.errors import UsageError
from opconform._suite.bundled import bundled

_MODEL = "scaled_relu"
_IMPORTED = ("np", "numpy", "opconform")


def add_to(commands: options.Commands) -> None:
    parser = options.new_command(commands, "new-op", _new_op)
    parser.add_argument("name", metavar="NAME", help="such as my_gelu")
    parser.add_argument("--out", type=Path, metavar="DIR", help="(default: a new folder NAME)")


def _new_op(args: argparse.Namespace) -> int:
    """Write a plain reference, case rows and kernels for an operator of your own."""
    import opnative
    import opref

    name, folder = args.name, args.out or Path(args.name)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name) or keyword.iskeyword(name):
        raise UsageError(f"{name!r} is not a name in snake_case, such as my_gelu")
    if name in _IMPORTED:
        raise UsageError(f"{name} would hide a module that the files import; choose another")
    if name in opref.operators():
        raise UsageError(f"{name} is a bundled operator; see `opconform ops {name}`")
    sources = [p for p in sorted(bundled("examples/own_operator").iterdir()) if p.is_file()]
    files = {
        folder / p.name.replace(_MODEL, name): p.read_text().replace(_MODEL, name) for p in sources
    }
    files[folder / "opconform.h"] = Path(opnative.get_include(), "opconform.h").read_text()
    if len(files) <= len(sources):
        raise UsageError(f"{name} is the name of one of the files; choose another")
    if existing := [path for path in files if path.exists()]:
        raise UsageError(f"{existing[0]} exists, so nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text)
        print(f"wrote {path}")
    own = f"--plugin {name}.py --backend"
    print(
        f"\nTry it:\n  cd {shlex.quote(str(folder))}\n"
        f"  opconform run {name}.csv {own} py:kernel.py\n"
        "  cc -O2 -shared -fPIC kernel.c -o kernel.so\n"
        f"  opconform run {name}.csv {own} lib:kernel.so\n"
        f"  opconform run --op {name} {own} lib:kernel.so    # its probes"
    )
    return 0
