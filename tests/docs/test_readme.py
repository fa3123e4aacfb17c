"""The README's first example does what the README says."""

import re
import subprocess
import sys

from support.harness import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
PROGRAM, SHOWN = re.findall(r"```(?:python|text)\n(.*?)```", README, re.S)[:2]


def printed_by(program, folder):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_it_prints_the_failure_that_is_shown(tmp_path):
    printed = printed_by(PROGRAM, tmp_path)
    for part in SHOWN.split("...\n"):
        assert part in printed


def test_the_cure_that_is_named_works(tmp_path):
    cure = re.search(r"With `(.*?)` for the kernel's `x \* x`", README)[1]
    cured = PROGRAM.replace("mean = np.mean(x * x", f"mean = np.mean({cure}")
    assert printed_by(cured, tmp_path).startswith("PASSED")
