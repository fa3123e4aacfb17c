"""Results of two builds are never taken for those of one."""

from pathlib import Path

import numpy as np
import pytest

from opconform._model.settings import Settings
from opconform._suite.digests import code_digests

KERNEL = """
import helper, os
def later():
    from pack import inner
    open("log.txt"), os.path.abspath("libk.so")
"""
FILES = {
    "helper.py": "",
    "pack/__init__.py": "",
    "pack/inner.py": "from . import deep",
    "pack/deep.py": "import helper",
    "libk.so": "",
    "plugins/sub/_shared.py": "",
    "unrelated.py": "",
    "log.txt": "",
}


@pytest.fixture
def project(team):
    team.kernel(more=KERNEL)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return team


def test_the_digests_cover_the_local_code_and_nothing_else(project):
    found = code_digests(Settings("py:k.py", plugin=("plugins",)))
    assert found.keys() == {"k.py", *FILES} - {"unrelated.py", "log.txt"}
    assert list(code_digests(Settings("lib:libk.so"))) == ["libk.so"]
    assert code_digests(Settings("torchfn:k.py:cuda:1")) == code_digests(Settings("py:k.py")) != {}
    assert len(code_digests(Settings("cpu"))["the bundled library"]) == 16


@pytest.mark.parametrize("name", ["k.py", "pack/deep.py", "plugins/sub/_shared.py", "log.txt"])
def test_resume_refuses_changed_code(project, name):
    plugin = f"--plugin {Path('plugins').absolute()}"
    project.run(plugin)
    project.write(project.records()[:2])
    Path(name).write_text(Path(name).read_text() + "\n# changed")
    said = project.run(f"{plugin} --resume")
    if name == "log.txt":
        assert (said.code, len(project.statuses())) == (0, 3)
    else:
        assert (said.code, len(project.statuses())) == (2, 1)
        assert f"{name} has changed" in said.text


def test_resume_refuses_changed_data(team):
    Path("rows.csv").write_text(
        "testcase_name,op_name,input_shapes,input_dtypes,manual_golden_binaries\n"
        "a,relu,3,float32,\"('y.npy',)\"\n"
    )
    np.save("y.npy", np.float32([-1, -1, -1]))
    assert team.run().code == team.run("--resume").code == 1
    np.save("y.npy", np.float32([-1, -1, -2]))
    said = team.run("--resume")
    assert said.code == 2
    assert "golden file" in said.text


def test_a_file_without_digests_resumes_with_a_note(team):
    team.run()
    header, first, *_ = team.records()
    newer = ("contents", "data", "ids", "suite_ids", "asked", "lacking", "require_supported")
    team.write([{name: header[name] for name in header if name not in newer}, first])
    said = team.run("--resume")
    assert (said.code, len(team.statuses())) == (0, 3)
    assert "has no digests" in said.text


def test_shards_of_different_builds_do_not_make_a_run(team):
    team.rows(*(f"r{i},relu,3" for i in range(8)))
    team.run("--shard 1/2", to="1.jsonl")
    team.kernel(wrong=(9,))
    team.run("--shard 2/2", to="2.jsonl")
    said = team("merge 1.jsonl 2.jsonl")
    assert said.code == 2
    assert "different builds (k.py)" in said.text
    assert team.reported("1.jsonl 2.jsonl") == "red"
    assert team("merge 1.jsonl 2.jsonl --allow-mixed-builds").code == 0
