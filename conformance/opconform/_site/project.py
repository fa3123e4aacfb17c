"""Builds a library's site from nothing but options, as ``opconform docs`` does."""

import contextlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from opconform._model.errors import UsageError
from opconform._site.backend import relative_to
from opconform._site.model import FOLDER, Site

_INDEX = f"""\
.. opconform:: home

   .. toctree::
      :hidden:

      {FOLDER}/index
      {FOLDER}/measured
"""
_NAMESPACES = f"""\
      {FOLDER}/namespaces/nd
      {FOLDER}/namespaces/sym
"""
_STAMP = "_static/opconform.css"


def check_target(out: Path) -> None:
    if out.exists() and any(out.iterdir()) and not (out / _STAMP).exists():
        raise UsageError(f"--out {out} holds something other than a site, so it is left alone")


def build(site: Site, out: Path) -> int:
    """Writes the pages and runs their examples. Returns the exit code."""
    with tempfile.TemporaryDirectory() as temporary:
        source, work = Path(temporary, "source"), Path(temporary)
        source.mkdir()
        (source / "conf.py").write_text(_configuration(site))
        (source / "index.rst").write_text(_INDEX if site.backend else _INDEX + _NAMESPACES)
        common = ["-W", "-q", "-d", str(work / "doctrees"), str(source)]
        if code := build_main(["-b", "html", *common, str(work / "html")]):
            return code
        with contextlib.redirect_stdout(io.StringIO()):
            code = build_main(["-b", "doctest", *common, str(work / "doctest")])
        if code:
            print((work / "doctest/output.txt").read_text(), file=sys.stderr)
            return code
        shutil.rmtree(out / FOLDER, ignore_errors=True)  # pages of operators that are gone
        shutil.copytree(work / "html", out, dirs_exist_ok=True)
    return 0


def _configuration(site: Site) -> str:
    options = site.options
    project = site.backend.name if site.backend else site.package
    values = {
        "project": project,
        "html_title": f"{project} operators",
        "html_theme": "furo",
        "html_copy_source": False,
        "html_show_copyright": False,
        "toc_object_entries": False,
        "add_module_names": False,
        "extensions": ["opconform.sphinx"],
        "opconform_library": options.library and str(options.library.absolute()),
        "opconform_backend": options.backend and relative_to(Path.cwd(), options.backend),
        "opconform_package": options.package,
        "opconform_only": list(options.only),
    }
    for name in ("plugins", "cases", "results"):
        values[f"opconform_{name}"] = [str(path.absolute()) for path in getattr(options, name)]
    return "".join(f"{name} = {value!a}\n" for name, value in values.items())
