"""Each defect on the pages of the peers' defects happens in the library alone, as they say."""

import functools
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.harness import ROOT

pytestmark = pytest.mark.peers

PAGE = (ROOT / "docs/reference/peer-defects.md").read_text()
PARTS = {
    "torch": PAGE[PAGE.index("\n## PyTorch") : PAGE.index("\n## MXNet")],
    "mxnet": PAGE[PAGE.index("\n## MXNet") :],
    "onnxruntime": (ROOT / "docs/reference/onnxruntime-defects.md").read_text(),
}
# By library and heading: the section's code.
BLOCKS = {
    (library, section.partition("\n")[0]): re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    for library, part in PARTS.items()
    for section in part.split("\n### ")[1:]
}
# The code above a library's first section, which all its examples use.
PRELUDES = {
    library: "".join(re.findall(r"```python\n(.*?)```", part.split("\n### ")[0], re.DOTALL))
    for library, part in PARTS.items()
}


@functools.cache
def outcomes(library):
    names = [name for owner, name in BLOCKS if owner == library]
    blocks = [PRELUDES[library] + "".join(BLOCKS[library, name]) for name in names]
    command = [sys.executable, Path(__file__).with_name("reproducers.py"), library]
    done = subprocess.run(command, input=json.dumps(blocks), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(names, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize(("library", "name"), BLOCKS)
def test_the_comments_are_what_happens(library, name):
    (block,) = BLOCKS[library, name]
    said = re.findall(r"  # (.*)", block)
    assert said
    assert outcomes(library)[name] == said


@pytest.mark.parametrize("library", PARTS)
def test_every_operator_with_a_known_failure_is_on_the_page(library):
    file = "torch-cpu" if library == "torch" else library
    known = tomllib.loads((ROOT / f"expectations/{file}.toml").read_text()).get("known", ())
    ops = {op for entry in known for op in re.findall(r"\w+", str(entry["op"]))}
    assert {op for op in ops if f"`{op}`" not in PARTS[library]} == set()
