import ast
import inspect

import pytest

from opnative.__main__ import main
from opnative._api import stubs


def test_check_fails_exactly_when_stale(build_toy, toy_path, tmp_path):
    def run(library, *more):
        return main(["stubs", "--library", str(library), "--output", str(tmp_path), *more])

    assert run(toy_path, "--check") == 1
    assert not list(tmp_path.iterdir())
    assert (run(toy_path), run(toy_path, "--check")) == (0, 0)
    assert run(build_toy('-DEXTRA="_image_new"'), "--check") == 1


def test_stubs_have_the_signatures_and_docstrings_of_the_functions(toy):
    checked = 0
    for path, text in stubs.render(toy).items():
        module = toy._modules[".".join(path.with_suffix("").parts).removesuffix(".__init__")]
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef):
                function = getattr(module, node.name)
                names = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
                assert names == set(inspect.signature(function).parameters)
                assert ast.get_docstring(node).strip() == inspect.getdoc(function).strip()
                assert len(node.body) == 1
                checked += 1
    assert checked > 2 * len(toy.operators)


@pytest.mark.parametrize("text", ['"""', 'a"', "a\\", '\\"""\nimport os', "a\rb\0\x1b", '""""""'])
def test_no_text_leaves_its_docstring(text):
    (statement,) = ast.parse(f"def f():\n{stubs._docstring(text)}").body[0].body
    assert statement.value.value.strip().replace("\n    ", "\n") == text
