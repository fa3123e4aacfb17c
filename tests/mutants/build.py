"""Compiles the test library."""

import os
import shutil
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent / "library"
_HEADERS = Path(__file__).parents[2] / "native" / "include"


def build(folder):
    """Compile into `folder`, and return the path that `--backend lib:` takes."""
    library = Path(folder, "libmutants.so")
    # One translation unit parses the standard headers once. Only fmaf() may fuse a product.
    unit = "".join(f'#include "{path.name}"\n' for path in sorted(SOURCES.glob("*.cpp")))
    flags = "-std=c++17 -O2 -ffp-contract=off -Wall -Wextra -shared -fPIC -fvisibility=hidden"
    command = [os.environ.get("CXX", "c++"), *flags.split(), f"-I{_HEADERS}", f"-I{SOURCES}"]
    subprocess.run(
        [*command, "-pthread", "-x", "c++", "-", "-o", library, "-ldl"],
        input=unit,
        text=True,
        check=True,
    )
    return library


def backend_for(library, name):
    """The `--backend` of one mutant. It is a copy, since a fork server keeps its environment."""
    return f"lib:{shutil.copy(library, library.with_stem(name))}"
