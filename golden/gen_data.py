#!/usr/bin/env python3
"""The same as `opconform gen-data`; see --help and docs/reference/backends.md."""

import sys

from opconform._cli import main

if __name__ == "__main__":
    sys.exit(main(["gen-data", *sys.argv[1:]]))
