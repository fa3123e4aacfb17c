"""Patterns over case ids. `*` stands for any text, and every other character for itself."""

import fnmatch
import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from opconform._probes import PREFIX

_STAR = re.compile(r"(?<!\\)\*")
_WORD_END = re.compile(r"[-_.,=:\[\]]")
_MOST_WORDS = 6
_MOST_PARTS = 3


class Patterns:
    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = tuple(texts)
        wild = [text for text in self.texts if _STAR.search(text)]
        self._exact = {text.replace(r"\*", "*") for text in self.texts if not _STAR.search(text)}
        self._wild = re.compile("|".join(map(_translate, wild))) if wild else None

    def __contains__(self, case_id: str) -> bool:
        return case_id in self._exact or bool(self._wild and self._wild.match(case_id))

    @property
    def exact(self) -> bool:
        return bool(self._exact) and not self._wild


def literal(case_id: str) -> str:
    return case_id.replace("*", r"\*")


class Describer:
    """Finds few patterns that match some of these ids, and none of the others."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids
        self._members: dict[str, list[str]] = defaultdict(list)
        for case_id in ids:
            for pattern in set(_generalisations(case_id)):
                self._members[pattern].append(case_id)

    def describe(self, wanted: Collection[str]) -> list[str]:
        """A greedy cover. Of two patterns that do as much, the narrower wins."""
        wanted = set(wanted)
        others = [case_id for case_id in self._ids if case_id not in wanted]
        queue = [
            (-len(self._members[pattern]), pattern.count("*") - len(pattern), pattern)
            for pattern in {p for case_id in wanted for p in _generalisations(case_id)}
            if wanted.issuperset(self._members[pattern])
        ]
        heapq.heapify(queue)
        left, chosen = set(wanted), []
        while queue:
            promised, breadth, pattern = heapq.heappop(queue)
            gain = sum(case_id in left for case_id in self._members[pattern])
            if gain < 2:
                continue
            if gain < -promised:
                heapq.heappush(queue, (-gain, breadth, pattern))
            # A star also spans separators, so it may match more than the ids it was made from.
            elif not any(map(Patterns([pattern]).__contains__, others)):
                chosen.append(pattern)
                left.difference_update(self._members[pattern])
        return sorted([*chosen, *map(literal, left)])


def _translate(text: str) -> str:
    return fnmatch.translate(text.replace("[", "[[]").replace("?", "[?]").replace(r"\*", "[*]"))


def _generalisations(case_id: str) -> Iterator[str]:
    """The id with stars in its last parts. A probe's pattern always names the operator."""
    if "*" in case_id or "\\" in case_id:
        return
    parts = case_id.split("/")
    kept = max(2 * case_id.startswith(PREFIX), len(parts) - _MOST_PARTS)
    choices = [[part] if i < kept else [part, "*"] for i, part in enumerate(parts)]
    for end in list(_WORD_END.finditer(parts[-1]))[:_MOST_WORDS]:
        choices[-1] += [parts[-1][: end.end()] + "*", "*" + parts[-1][end.start() :]]
    if case_id.startswith(PREFIX):  # the part before the last lists dtypes
        choices[-2].append(parts[-2].partition("-")[0] + "*")
    for choice in itertools.product(*choices):
        yield re.sub(r"\*(/\*)+", "*", "/".join(choice))
