"""Scores the diagnosis on a folder of faulty kernels that were written without sight of it.

The folder has `NAME.py`, a `py:` backend, for each entry of its `labels.json`: a list of objects
with a `name`, an `op`, and the `classes` that are true of the fault. `plugin` may name the file
that declares the operator.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from opconform._report.results_file import read_results
from opconform._report.runs import Run

OUTCOMES = RIGHT, WRONG, UNNAMED = "right", "wrong", "unnamed"


def outcome(group, classes):
    if group.defect is None:
        return UNNAMED
    return RIGHT if group.defect in classes else WRONG


def groups_of(fault, folder, results):
    path = results / f"{fault['name']}.jsonl"
    backend = f"py:{folder / fault['name']}.py"
    words = ["run", "--op", fault["op"], "--backend", backend, "--quick", "--jobs=1"]
    words += ["--plugin", folder / fault["plugin"]] if "plugin" in fault else []
    command = [sys.executable, "-m", "opconform", *words, "--results", path]
    subprocess.run(command, capture_output=True, check=False)
    stored = read_results(path)
    return [group for group in Run.of(stored.header, stored.results).groups if group.severity]


def main():
    parser = argparse.ArgumentParser("nox -s causes --", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the results files")
    options = parser.parse_args()
    faults = json.loads((options.folder / "labels.json").read_text())
    counts = {"groups": Counter(), "first groups": Counter(), "cases": Counter()}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as threads:
        run = partial(groups_of, folder=options.folder, results=options.keep or Path(scratch))
        for fault, groups in zip(faults, threads.map(run, faults), strict=True):
            outcomes = [outcome(group, fault["classes"]) for group in groups]
            counts["groups"].update(outcomes)
            counts["first groups"].update(outcomes[:1])
            for group, found in zip(groups, outcomes, strict=True):
                counts["cases"][found] += group.count
                if found != RIGHT:
                    print(f"{found:8}{fault['name']}: {group.severity}, {group.count}: ", end="")
                    print(f"{group.name}: {group.summary}", flush=True)
    for what, found in counts.items():
        print(f"{found.total()} {what}:", ", ".join(f"{found[name]} {name}" for name in OUTCOMES))


if __name__ == "__main__":
    main()
