"""Where the bundled case files and frozen vectors are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: str) -> Path:
    """A wheel carries the folder; in a checkout the live one is used, so new rows count at once."""
    installed = _PACKAGE / "data" / folder
    return installed if installed.is_dir() else _PACKAGE.parents[1] / folder
