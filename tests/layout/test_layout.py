"""The rules on the three packages' layout that import-linter cannot express."""

import ast
from collections import defaultdict

import pytest

from support.harness import ROOT

PACKAGES = [ROOT / "conformance/opconform", ROOT / "native/opnative", ROOT / "reference/opref"]
MOST_LOOSE_MODULES = 6


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


@pytest.fixture(scope="module")
def statements():
    """Each class and each `from` import, with its package and its place."""
    return [
        (package.name, f"{file.relative_to(ROOT)}:{node.lineno}", node)
        for package in PACKAGES
        for file in package.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef | ast.ImportFrom)
    ]


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_few_private_modules_lie_loose_at_the_top(package):
    loose = [file.name for file in package.glob("*.py") if is_private(file.name)]
    assert len(loose) <= MOST_LOOSE_MODULES, loose


def test_no_private_name_is_imported_from_another_package(statements):
    names = {package.name for package in PACKAGES}
    found = [
        f"{place}: {alias.name}"
        for package, place, node in statements
        if isinstance(node, ast.ImportFrom)
        and (node.module or "").partition(".")[0] in names - {package}
        for alias in node.names
        if is_private(alias.name)
    ]
    assert found == []


def test_no_class_name_is_defined_twice(statements):
    places = defaultdict(list)
    for _, place, node in statements:
        if isinstance(node, ast.ClassDef):
            places[node.name].append(place)
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
