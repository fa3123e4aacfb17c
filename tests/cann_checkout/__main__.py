"""Read every row of CANN's checkouts, and hold their goldens against the contracts.

Other options go to `opconform run`. The goldens are CANN's code, and are run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
RESULTS = Path("build/cann")
# Such a golden asks a server for its results, or starts TensorFlow anew for every row.
REACHES_OUT = re.compile(r"\b(import|from)\s+(socket|subprocess|urllib|requests)\b")
IN_A_GRAPH = re.compile(r"disable_(eager|v2)")  # TensorFlow then stays so, for the whole process
CHIP = "Ascend950"  # whose kernels are public, and which some goldens must be told of
COMPARED = ("pass", "xfail", "fail", "xpass")


def opconform(name, *words):
    """The results."""
    file = RESULTS / f"{name}.jsonl"
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(HERE / "without_ttk")])
    command = [sys.executable, "-m", "opconform", *map(str, words), f"--results={file}"]
    with (RESULTS / f"{name}.log").open("w") as log:
        env = os.environ | {"PYTHONPATH": path, "TF_CPP_MIN_LOG_LEVEL": "3"}
        code = subprocess.call(command, stdout=log, stderr=log, env=env)
    if code > 1:
        sys.exit(Path(log.name).read_text()[-2000:])
    records = map(json.loads, file.read_text().splitlines())
    return [record for record in records if "status" in record]


def documented():
    """The names in code font on the page of differences."""
    return set(re.findall(r"`([\w.]+)`", (ROOT / "docs/differences.md").read_text()))


def read_rows(checkouts):
    rows = opconform("check", "check", *checkouts)
    counts = Counter(row["status"] for row in rows)
    print(f"{counts['ok']:,} of {len(rows):,} rows are accepted: {dict(counts)}")
    refused = Counter(row["op"] for row in rows if row["status"] not in ("ok", "skipped"))
    if unlisted := {op: count for op, count in refused.items() if op not in documented()}:
        print(f"docs/differences.md does not say why these are not: {unlisted}")
    return bool(counts["ok"]) and not unlisted


def groups(checkouts):
    """The operators' `tests` folders that have rows, in groups that can share a process."""
    found = defaultdict(list)
    for folder in sorted(x for checkout in checkouts for x in checkout.rglob("tests")):
        source = "".join(x.read_text(errors="replace") for x in folder.glob("assets/**/*.py"))
        if not (source and any(folder.rglob("*.csv"))):
            continue
        if REACHES_OUT.search(source):
            print(f"not run, since it opens sockets or starts programs: {folder}")
        else:
            found["graph-goldens" if IN_A_GRAPH.search(source) else "goldens"].append(folder)
    return found


def compare_goldens(checkouts, options):
    expect = f"--expect={ROOT / 'expectations/cann-goldens.toml'}"
    usual = ("--backend=golden", expect, f"--max-elements={2**20}", "--timeout=300", *options)
    rows = []
    for name, folders in groups(checkouts).items():
        plugins = (f"--plugin={folder / 'assets'}" for folder in folders)
        rows += opconform(name, "run", *folders, *plugins, f"--soc={CHIP}", *usual)
    by_op = defaultdict(Counter)
    for row in rows:
        by_op[row["op"]][row["status"]] += 1
    counts = sum(by_op.values(), Counter())
    compared = {op for op, each in by_op.items() if any(each[x] for x in COMPARED)}
    print(f"goldens: {dict(counts)}, with a comparison for {len(compared)} operators")
    large = [op for op, each in by_op.items() if op not in compared and each["skipped"]]
    print(f"with only rows that were skipped: {' '.join(sorted(large)) or 'none'}")
    # Rows that cannot be read make the run red too, and have been accounted for.
    red = ("fail", "xpass", "error", "crash", "timeout")
    wrong = {op: dict(each) for op, each in by_op.items() if any(each[x] for x in red)}
    stale = [row["id"] for row in rows if row["id"].startswith("known:")]
    if wrong or stale:
        print(f"not as expectations/cann-goldens.toml says: {wrong or stale}")
    return bool(compared) and not (wrong or stale)


def main():
    parser = argparse.ArgumentParser(prog="nox -s cann --", description=__doc__, allow_abbrev=False)
    parser.add_argument("checkouts", nargs="+", type=Path, help="of ops-nn, ops-math or a part")
    args, options = parser.parse_known_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    outcomes = read_rows(args.checkouts), compare_goldens(args.checkouts, options)
    print(f"the logs and the results are in {RESULTS}")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
