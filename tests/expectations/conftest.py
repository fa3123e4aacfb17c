import pytest

from opconform._expectations.file import Expectations
from opconform._model.settings import Settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Expectations from the text of a file, less its first line."""
    monkeypatch.chdir(tmp_path)

    def read(text, notes=None, **settings):
        (tmp_path / "x.toml").write_text(f"format = 1\n{text}")
        note = (notes if notes is not None else []).append
        return Expectations(Settings(expect="x.toml", **settings), note)

    return read
