"""A run digests the local code that a plug-in imports, and no installed package."""

from pathlib import Path

from opconform._model.settings import Settings
from opconform._suite.digests import code_digests


def test_a_folder_of_installed_packages_on_the_path_is_not_local_code(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "library.py").write_text("")
    (plugin := tmp_path / "golden.py").write_text("import library")
    monkeypatch.setenv("PYTHONPATH", str(site))

    def digested():
        found = code_digests(Settings(backend="golden", plugin=(str(plugin),)))
        return {Path(name).name for name in found}

    assert digested() == {"golden.py", "library.py"}
    (site / "library-1.0.dist-info").mkdir()
    assert digested() == {"golden.py"}
