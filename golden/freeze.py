#!/usr/bin/env python3
"""Freeze the named operators again, or with no name whatever is not frozen yet.

That stores an operator's vectors in frozen/, and lists it in pinned.json with the bundled kernel
and the aclnn functions that it has. The tests fail if anything on that list is lost. This script
only adds to it, so to drop something on purpose, edit the list.
"""

import json
import sys
from pathlib import Path

import opref
from opconform._backends import load_backend
from opconform._golden.frozen import freeze
from opconform._mappings.registry import aclnn_functions
from opconform._model.errors import UsageError


def implementations() -> dict[str, set[str]]:
    """For each contract, "cpu" if it has a bundled kernel, and the aclnn functions that run it."""
    cpu = load_backend("cpu")
    found = {name: set() if cpu.lacks(op) else {"cpu"} for name, op in opref.operators().items()}
    for function in aclnn_functions():
        if not function.only_if_named:
            found[function.op].add(function.name)
    return found


def main(names: list[str], folder: Path) -> None:
    present = implementations()
    if unknown := [name for name in names if name not in present]:
        sys.exit(f"{unknown[0]}: no such operator")
    index = folder / "pinned.json"
    pinned = json.loads(index.read_text())
    for name in names or present:
        if names or name not in pinned:
            freeze(opref.get(name), folder / f"frozen/{name}.json")
            print("froze", name)
        pinned[name] = sorted(present[name].union(pinned.get(name, ())))
    lines = (f"{json.dumps(name)}: {json.dumps(pinned[name])}" for name in sorted(pinned))
    index.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    try:
        main(sys.argv[1:], Path(__file__).parent)
    except UsageError as error:
        sys.exit(str(error))
