"""Helpers for testing the harness as its users meet it."""

import json
import os
import subprocess
import zlib
from dataclasses import dataclass
from pathlib import Path

from support import command_server

ROOT = Path(__file__).parents[2]
IN_FULL = bool(os.environ.get("OPCONFORM_IN_FULL"))  # the sessions outside CI set it


def sampled(items, one_in, key=str):
    """All of them under `nox -s catalogue`, and otherwise a share that a new item does not move."""
    return [x for x in items if IN_FULL or zlib.crc32(key(x).encode()) % one_in == 0]


@dataclass
class Run:
    code: int
    out: str
    err: str
    header: dict
    results: dict

    def statuses(self):
        return {case_id: result["status"] for case_id, result in self.results.items()}


def opconform(folder, *words, env=None, results=True):
    """Run the command line in `folder`, and read its results file."""
    path = Path(folder, "results.jsonl")
    done = command_server.run(folder, [*words, "--results", path] if results else words, env)
    assert "Traceback" not in done.stderr, done.stderr
    lines = path.read_text().splitlines() if results and path.exists() else ["{}"]
    header, *cases = map(json.loads, lines)
    return Run(done.returncode, done.stdout, done.stderr, header, {c["id"]: c for c in cases})


def compile_library(source, folder):
    """Build a C file against the ABI's header."""
    library = Path(folder, f"lib{Path(source).stem}.so")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", f"-I{ROOT / 'native/include'}"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library, "-lm"], check=True)
    return library
