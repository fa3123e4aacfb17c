"""What there was to cover in an export, which compare-data's coverage is counted against."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from opconform._model.case import Case
from opconform._model.probe_ids import PREFIX, locate
from opconform._report.coverage.scope import HEADER_KEY
from opconform._runner.plan import to_cover
from opref import Operator


def scope_of(selected: Iterable[Case], operators: Mapping[str, Operator]) -> dict[str, Any]:
    groups: dict[str, set[str]] = defaultdict(set)
    for case in selected:
        is_probe = case.file is None and case.id.startswith(PREFIX)
        groups[case.op] |= {locate(case.id)[1]} if is_probe else set()
    return {HEADER_KEY: to_cover(operators, groups, [op for op in groups if groups[op]])}
