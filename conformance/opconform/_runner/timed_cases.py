"""Which of a run's cases `--time` times."""

from dataclasses import dataclass, field

from opconform._judge.timed_call import bytes_of
from opconform._model.case import Case
from opconform._model.probe_ids import PREFIX, locate

# Their data is ordinary, and their shapes are not all degenerate.
_PLAIN_GROUPS = ("dtype", "size", "model")


@dataclass
class TimedCases:
    """Every row, and the largest plain probe of each operator and dtype.

    Probes are many and small, and made to find faults. If cases were `named`, they all count.
    """

    named: bool
    _ids: set[str] = field(default_factory=set)
    _largest: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)

    def consider(self, case: Case) -> None:
        """Give it the cases of every shard, so that all shards choose the same probes."""
        if case.conditions.refusal or not (size := bytes_of(case)):
            return
        if self.named or case.file or not case.id.startswith(PREFIX):
            self._ids.add(case.id)
        elif locate(case.id)[1] in _PLAIN_GROUPS and not any(t.view for t in case.tensors):
            key, entry = (case.op, case.tensors[0].dtype), (size, case.id)
            self._largest[key] = max(self._largest.get(key, entry), entry)

    @property
    def ids(self) -> set[str]:
        return self._ids | {name for _, name in self._largest.values()}
