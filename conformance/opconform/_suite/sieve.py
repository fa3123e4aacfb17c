"""What `--case` and `--dtype` let through."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from opconform._casefiles.dialects.signatures import main_input
from opconform._model.case import Case
from opconform._model.dtype_names import NAMES
from opconform._model.errors import UsageError, hint
from opconform._model.probe_ids import PREFIX, label_in, locate
from opconform._model.result import Result, Status
from opconform._model.tensor import first_dtypes
from opconform._model.wildcards import Wildcards, is_pattern
from opref import Operator
from opref.dtypes import DTYPES


class Sieve:
    """Tests cases against the filters, and remembers which filters have matched none so far.

    Attributes:
        ids: The whole ids among the names.
        patterns: The others.
        dtypes_met: Those of the cases that were tested, whether or not they got through.
        named_labels: For each operator, the dtypes' labels in the whole ids of its probes.
    """

    def __init__(self, names: Sequence[str] = (), dtypes: Sequence[str] = ()) -> None:
        self.names, self.dtypes = names, dtypes
        self.ids = {name for name in names if not is_pattern(name)}
        self.patterns = Wildcards(filter(is_pattern, names))
        self.dtypes_met: set[str] = set()
        self._matched: set[str] = set()
        self._matched_in_dtype: set[str] = set()
        self._named_groups: dict[str, set[str]] = defaultdict(set)
        self.named_labels: dict[str, set[str]] = defaultdict(set)
        for name in (name for name in self.ids if name.startswith(PREFIX)):
            op, group = locate(name)
            self._named_groups[op].add(group)
            self.named_labels[op].add(label_in(name))

    def take_literally(self, case_id: str) -> None:
        """A case has this id, so any `*` in it stands for itself."""
        if case_id in self.patterns.texts:
            self.ids.add(case_id)
            self.patterns = Wildcards(text for text in self.patterns.texts if text != case_id)

    def keeps(self, item: Case | Result, op: Operator | None) -> bool:
        """`op` is the item's operator, if that has a declaration."""
        names = self._names_of(item.id)
        if self.names and not names:
            return False
        self._matched.update(names)
        if self.dtypes and not self._has_dtype(item, op):
            return False
        self._matched_in_dtype.update(names)
        return True

    def admits_dtypes(self, case: Case, op: Operator) -> bool:
        """Unlike `keeps`, it counts no match."""
        return not self.dtypes or not _dtypes_of(case, op).isdisjoint(self.dtypes)

    def filters_met_by(self, result: Result) -> list[str]:
        """The names and the dtype that ask for this result."""
        dtypes = [dtype for dtype in self.dtypes if dtype == result.dtype]
        return [*self._names_of(result.id), *dtypes]

    def groups(self, op: str, every: Iterable[str], usual: Iterable[str]) -> set[str]:
        """The groups in which a probe of `op` may get through.

        A name reaches a group that is not among the `usual` ones only by spelling it out.
        """
        usual = set(usual)
        if not self.names:
            return usual
        return self._named_groups[op] | {
            group
            for pattern in self.patterns.texts
            for group in every
            if (group in usual or group in pattern.split("/")) and _may_match(pattern, op, group)
        }

    @property
    def unmatched(self) -> list[str]:
        """The names that no case has matched."""
        return sorted(set(self.names) - self._matched)

    @property
    def of_other_dtypes(self) -> list[str]:
        """The names that have matched only cases which the dtypes leave out."""
        return sorted(self._matched - self._matched_in_dtype)

    @property
    def absent_dtypes(self) -> list[str]:
        return [dtype for dtype in self.dtypes if dtype not in self.dtypes_met]

    @property
    def settled(self) -> bool:
        """Whether every pattern and dtype has selected a case, and no id waits for its own."""
        return not (self.ids or self.unmatched or self.of_other_dtypes or self.absent_dtypes)

    def _names_of(self, case_id: str) -> list[str]:
        return [*self.ids & {case_id}, *self.patterns.matching(case_id)]

    def _has_dtype(self, item: Case | Result, op: Operator | None) -> bool:
        if isinstance(item, Result) and item.dtype is None:
            return _may_have_any_dtype(item)
        found = _dtypes_of(item, op) if isinstance(item, Case) else {str(item.dtype)}
        self.dtypes_met |= found
        return not found.isdisjoint(self.dtypes)


def dtypes_named(words: Iterable[str], option: str = "--dtype") -> list[str]:
    """The dtypes that these names and aliases stand for, each once and in a fixed order."""
    found = set()
    for word in words:
        name = NAMES.get(word) or NAMES.get(word.strip().lower())
        if name is None:
            advice = hint(word, NAMES) or f"; there are {', '.join(DTYPES)}"
            if "," in word:
                advice = f"; repeat {option} for each"
            raise UsageError(f"{option} {word}: no such dtype{advice}")
        if name not in DTYPES:
            raise UsageError(f"{option} {word}: opconform cannot judge {name}")
        found.add(name)
    return sorted(found)


def _dtypes_of(case: Case, op: Operator | None) -> set[str]:
    """The dtype that its result will state, and that of the data if a mask or the like is first."""
    main = main_input(op) if op else 0
    data = first_dtypes(case.inputs)[main] if main else None
    return {case.tensors[0].dtype, data or case.tensors[0].dtype}


def _may_have_any_dtype(row: Result) -> bool:
    """Whether a row that could not be read may be one of those asked for, and would be missed."""
    if row.status is Status.UNSUPPORTED:
        return not any(f.detail.get("column", "").endswith("dtypes") for f in row.findings)
    return row.red


def _may_match(pattern: str, op: str, group: str) -> bool:
    """False if the pattern matches no id of the form ``probe/OP/GROUP/DTYPES/NAME``."""
    start, head = f"{PREFIX}{op}/{group}/", pattern.partition("*")[0]
    if not (start.startswith(head) or head.startswith(start)):
        return False
    # What stands between two slashes is a whole part of the id.
    parts = (part for part in pattern.split("/")[1:-1] if not is_pattern(part))
    return all(part in (op, group) or set(part.split("-")) <= NAMES.keys() for part in parts)
