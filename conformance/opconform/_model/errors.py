"""The error that ends a command with one line and exit code 2, and "did you mean"."""

import difflib
import functools
from collections.abc import Iterable


class UsageError(Exception):
    """Wrong usage, or something the whole run needs cannot be loaded."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The known name that `word` is probably a slip for."""
    return _nearest(word[:100].lower(), tuple(known), cutoff)


@functools.lru_cache(1024)
def _nearest(word: str, known: tuple[str, ...], cutoff: float) -> str | None:
    lowered = {name.lower(): name for name in known}
    for spelling in (word, f"{word}s"):  # difflib rates "cause" as near to "case" as "cases" is
        if spelling in lowered:
            return lowered[spelling]
    close = difflib.get_close_matches(word, lowered, 1, cutoff)
    return lowered[close[0]] if close else None


def hint(word: str, known: Iterable[str]) -> str:
    name = nearest(word, known)
    return f"; did you mean {name}?" if name else ""
