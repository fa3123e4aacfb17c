"""Follows docs/adding-an-operator.md in a copy of the sources."""

import os
import re
import shutil

from support.harness import ROOT

PAGE = (ROOT / "docs/adding-an-operator.md").read_text()
# The text of each file that the page says to write, by its path.
FILES = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))

# The import hook of an editable install would come before PYTHONPATH.
_SITECUSTOMIZE = """
import sys
from importlib.machinery import PathFinder

class Copy:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] in ("opref", "opconform"):
            return PathFinder.find_spec(name, path)

sys.meta_path.insert(0, Copy)
"""


def follow_the_page(folder):
    """Returns the environment in which Python uses the copy. The installed kernels stay.

    The copy also gets `bent`: the declaration and the rows alone, under another name. It has no
    kernel even in the checkout of a reader who has followed the page.
    """
    for part in ("reference", "conformance", "csv_cases"):
        shutil.copytree(ROOT / part, folder / part)
    for name, text in FILES.items():
        assert (ROOT / name).parent.is_dir()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if name.startswith(("reference/", "csv_cases/")):
            (folder / name.replace("logit", "bent")).write_text(text.replace("logit", "bent"))
    (folder / "reference/sitecustomize.py").write_text(_SITECUSTOMIZE)
    paths = [folder / "reference", folder / "conformance", os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}
