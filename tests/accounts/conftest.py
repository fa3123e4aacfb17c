"""A team's folder, in which commands run in this process so that they share one fork server."""

import csv
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree as ET

import pytest

from opconform._cli import main

REPORTS = "--junit r.xml --html r.html --markdown r.md --csv r.csv"


@dataclass
class Said:
    code: int
    text: str


class Team:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line):
        code = main(shlex.split(line))
        return Said(code, "".join(self._capsys.readouterr()))

    def run(self, words="", to="a.jsonl", paths="rows.csv"):
        return self(f"run {paths} --backend py:k.py --jobs 1 --results {to} {words}")

    def rerun(self, words="", of="a.jsonl", to="b.jsonl"):
        return self(f"run --rerun-failed {of} --jobs 1 --results {to} {words}")

    def rows(self, *rows, named=True):
        """Each is "name,op,size"."""
        header = "testcase_name," if named else ""
        lines = [f"{header}op_name,input_shapes,input_dtypes", *(f"{r},float32" for r in rows)]
        Path("rows.csv").write_text("\n".join(lines))

    def kernel(self, wrong=(), declines=(), more=""):
        """A relu that is wrong at some sizes and declines others."""
        shutil.rmtree("__pycache__", ignore_errors=True)
        Path("k.py").write_text(
            f"def relu(x):\n    if x.size in {declines}:\n"
            "        raise NotImplementedError(f'not {x.shape}')\n"
            f"    return x.clip(0) + (x.size in {wrong})\n{more}"
        )

    def records(self, name="a.jsonl"):
        return [json.loads(line) for line in Path(name).read_text().splitlines()]

    def write(self, records, name="a.jsonl"):
        Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))

    def statuses(self, name="a.jsonl"):
        return {record["id"]: record["status"] for record in self.records(name)[1:]}

    def reported(self, files=""):
        """The colour on which all four reports must agree. With no files, a run's own."""
        if files:
            assert self(f"report {files} {REPORTS}").code == 0
        junit = ET.parse("r.xml").getroot()
        with Path("r.csv").open(encoding="utf-8-sig") as file:
            outcomes = {row["outcome"] for row in csv.DictReader(file)}
        (red,) = {
            junit.get("failures") != "0" or junit.get("errors") != "0",
            '<span class="badge passed">' not in Path("r.html").read_text(),
            "✅" not in Path("r.md").read_text(),
            "failed" in outcomes,
        }
        return "red" if red else "green"

    def is_red_everywhere(self, words="", **where):
        """Runs, and asks the exit code, the reports, `report`, `merge` and the merged file."""
        said = self.run(f"{words} {REPORTS}", **where)
        assert (said.code, self.reported()) == (1, "red")
        self.file_is_red()
        return said.text

    def file_is_red(self, files="a.jsonl"):
        assert self.reported(files) == "red"
        assert self(f"merge {files} --results merged.jsonl").code == 1
        assert self.reported("merged.jsonl") == "red"


@pytest.fixture
def team(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    team = Team(capsys)
    team.rows("a,relu,3", "b,relu,4", "c,relu,5")
    team.kernel()
    return team
