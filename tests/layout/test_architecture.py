"""docs/architecture.md has the layers that import-linter enforces, and the folders that exist."""

import re
import tomllib

import pytest

from support.harness import ROOT

FOLDERS = {"opconform": "conformance", "opnative": "native", "opref": "reference"}
PAGE = (ROOT / "docs/architecture.md").read_text()


def rows(package):
    section = PAGE.split(f"\n## {package}\n")[1].split("\n## ")[0]
    return re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE)


@pytest.mark.parametrize("package", FOLDERS)
def test_the_page_has_the_enforced_layers(package):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    contracts = project["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if each.get("containers") == [package])
    assert contract["exhaustive"]
    enforced = [set(layer.split(" | ")) - {"__main__"} for layer in contract["layers"]]
    assert [set(re.findall(r"`(\w+)", names)) for names, _ in rows(package)] == enforced


@pytest.mark.parametrize("package", FOLDERS)
def test_the_folders_that_it_names_exist(package):
    top = ROOT / FOLDERS[package] / package
    for names, text in rows(package):
        layer = [top / name for name in re.findall("`(.*?)`", names)]
        assert all(path.exists() for path in layer), names
        for inner in re.findall(r"`(\w+)/`", text):
            assert any((path / inner).is_dir() for path in layer), inner
