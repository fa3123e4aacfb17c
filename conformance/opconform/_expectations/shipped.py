"""The profiles that come with opconform, which `--expect` and `extends` take by name."""

from pathlib import Path

from opconform._model.errors import UsageError, hint
from opconform._suite.bundled import bundled

# pyproject.toml puts the same ones in a wheel.
_NAMES = ("aclnn-cpu", "ascend-310p", "ascend-910", "ascend-950", "ascend-a2")


def shipped() -> dict[str, Path]:
    return {name: bundled("expectations") / f"{name}.toml" for name in _NAMES}


def is_shipped(text: str) -> bool:
    return text.lower() in shipped()


def located(text: str) -> Path:
    """The file that `--expect` means. One that has this very name comes first."""
    path = Path(text)
    if path.is_file() or path.suffix or path.name != text:
        return path
    if is_shipped(text):
        return shipped()[text.lower()]
    if path.exists():
        return path
    advice = hint(text, shipped()) or f"; the shipped profiles are {', '.join(shipped())}"
    raise UsageError(f"{text}: No such file or directory{advice}")
