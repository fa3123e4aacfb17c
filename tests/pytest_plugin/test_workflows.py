"""The example workflows keep to the command line and to the nox session."""

import re
import shlex

import yaml

from opconform._cli import main
from support.harness import ROOT
from support.reports import case, results_file


def steps(name, job):
    return yaml.safe_load((ROOT / "examples/ci" / name).read_text())["jobs"][job]["steps"]


def test_a_red_job_keeps_what_the_session_writes():
    *before, upload = steps("conformance.yml", "conformance")
    assert {"run": "nox -s conformance"} in before
    assert upload["if"] == "always()"
    written = set(re.findall(r"build/re\w+/", (ROOT / "noxfile.py").read_text()))
    assert set(upload["with"]["path"].split()) == written


def test_the_joining_job_reports_a_missing_shard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i in (1, 2):
        path = tmp_path / f"shards/shard-{i}/cpu.jsonl"
        results_file(path, [case(f"c{i}")], shard=f"{i}/3", suite_cases=3)
    script = "\n".join(s.get("run", "") for s in steps("conformance-sharded.yml", "conformance"))
    codes = []
    for line in re.findall(r"^opconform (.*)", script.replace("\\\n", ""), re.M):
        words = [tmp_path.glob(word) if "*" in word else [word] for word in shlex.split(line)]
        codes.append(main([str(each) for word in words for each in word]))
    assert codes == [1, 0]
    assert "1 of 3 cases have no result" in (tmp_path / "build/reports/summary.md").read_text()
