"""Stores what the installed release writes: `python tests/released/pin.py FOLDER`.

FOLDER holds the inputs, as 0.1.0/ does. The results go to FOLDER/written, which is never edited.
"""

import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/written"))
KERNELS = ("--backend", "py:kernels.py", "--jobs", "1")
PROBES = ("probe/neg/size/float32/17", "probe/relu/value/float32/special")


def opconform(folder, *words, code=0):
    command = [sys.executable, "-m", "opconform", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != code:
        raise RuntimeError(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")


def surface():
    """In a process of its own, since finding it runs the command line's start."""
    return subprocess.check_output([sys.executable, Path(__file__).with_name("surface.py")])


def case_ids():
    """Of every bundled row and probe. One operator stands for the 280,000 of --all-float32."""
    return _selected("--huge-offsets") | _selected("--op=neg", "--all-float32")


def _selected(*options):
    with tempfile.TemporaryDirectory() as folder:
        # The limit on the size leaves nearly every case unrun.
        opconform(folder, "run", *options, "--max-elements=1", "--jobs=1", "--results=all.jsonl")
        with Path(folder, "all.jsonl").open() as lines:
            return {record["id"] for record in map(json.loads, lines) if "status" in record}


def write_results(folder):
    def run(name, *words, code=1):
        opconform(folder, "run", *words, *KERNELS, "--results", f"written/{name}.jsonl", code=code)

    run("whole", "rows.csv")
    run("shard1", "rows.csv", "--shard", "1/2")
    run("shard2", "rows.csv", "--shard", "2/2")
    run("expected", "rows.csv", "--expect", "every_key.toml", "--soc", "Chip1", code=0)
    run("probes", *(f"--case={name}" for name in PROBES))
    lines = (folder / "written/whole.jsonl").read_text().splitlines(keepends=True)
    half = len(lines) // 2
    (folder / "written/broken_off.jsonl").write_text("".join(lines[:half]) + lines[half][:30])
    opconform(folder, "expect", "written/whole.jsonl", "-o", "written/drafted.toml")


def write_fuzzed_rows(folder):
    with tempfile.TemporaryDirectory() as dumps:
        search = ("--op=hardtanh_grad", "--op=floor", "--examples=60", f"--dump-on-fail={dumps}")
        opconform(folder, "fuzz", *search, *KERNELS, code=1)
        (folder / "written/fuzzed").mkdir()
        for row in Path(dumps).glob("*/case.csv"):
            shutil.copy(row, folder / f"written/fuzzed/{row.parent.name}.csv")


def write(folder):
    import opref

    written = folder / "written"
    written.mkdir()
    write_results(folder)
    write_fuzzed_rows(folder)
    opconform(folder, "gen-data", "golden_rows.csv", "--out", "written/data")
    opconform(folder, "new-op", "my_gate", "--out", "written/my_gate")
    checkout = Path(opref.__file__).parents[2]
    shutil.copy(checkout / "golden/frozen/hardtanh_grad.json", written / "frozen.json")
    (written / "surface.json").write_bytes(surface())
    ids = "\n".join(sorted(case_ids()))
    (written / "case_ids.txt.xz").write_bytes(lzma.compress(ids.encode()))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
