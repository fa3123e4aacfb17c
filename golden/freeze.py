#!/usr/bin/env python3
"""Freeze the named operators' vectors again, or with no name those that have none yet."""

import sys
from pathlib import Path

import opref
from opconform._golden.frozen import freeze

if __name__ == "__main__":
    folder = Path(__file__).parent / "frozen"
    missing = [name for name in opref.operators() if not (folder / f"{name}.json").exists()]
    for name in sys.argv[1:] or missing:
        if name not in opref.operators():
            sys.exit(f"{name}: no such operator")
        freeze(opref.get(name), folder / f"{name}.json")
        print("froze", name)
