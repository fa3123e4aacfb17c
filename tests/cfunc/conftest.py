import pytest

from support.harness import ROOT, compile_library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return compile_library(ROOT / "tests/cfunc/functions.c", tmp_path_factory.mktemp("cfunc"))


@pytest.fixture
def bound(library, tmp_path):
    """Writes a bindings file, whose second line is the first of `text`, and gives its backend."""

    def write(text):
        (tmp_path / "mine.cfunc").write_text(f'library "{library}"\n{text}\n')
        return f"cfunc:{tmp_path / 'mine.cfunc'}"

    return write
