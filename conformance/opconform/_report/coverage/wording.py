"""Coverage as a few lines of printable text, the same for the terminal and for every report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from opconform._data.dimensions import LEADING
from opconform._report.coverage.model import Checklist, Coverage, OperatorCoverage, SizeRange
from opconform._report.coverage.tally import EMPTY
from opconform._report.text import one_line
from opconform._report.words import COVERAGE_INDENT, counted

NOT_RECORDED = "Coverage was not recorded."

_MOST_NAMES = 4
_MOST_ITEMS = 24
_MOST_CHARACTERS = 2000
# Past the largest grid dimension of a GPU, and past every 16-bit index.
_LARGE = 65_535

Operators = Mapping[str, OperatorCoverage]


def heading(coverage: Coverage) -> str:
    names = list(coverage.operators)
    subject = names[0] if len(names) == 1 else counted(len(names), "operator")
    cases = f"{coverage.judged:,} of {coverage.cases:,} {_noun(coverage.cases, 'case')}"
    return one_line(f"{subject} on {coverage.backend}: the kernel ran and was judged in {cases}")


def lines(coverage: Coverage) -> dict[str, str]:
    """The text under each label. Of several operators, those that never ran get one line."""
    ran = {name: op for name, op in coverage.operators.items() if op.judged}
    idle = [name for name in coverage.operators if name not in ran]
    found = {"narrowed": "; ".join(coverage.narrowed)}
    if len(coverage.operators) == 1:
        found |= operator_lines(*coverage.operators.values())
    else:
        if idle:
            found["operators"] = f"{len(ran):,} ran; not run: {_some(idle)}"
        found |= operator_lines(*ran.values()) if len(ran) == 1 else _summary(ran)
    return _printable(found)


def as_text(coverage: Coverage | None) -> list[str]:
    if coverage is None:
        return []
    labelled = (f"  {label}".ljust(COVERAGE_INDENT) + x for label, x in lines(coverage).items())
    return [f"coverage of {heading(coverage)}", *labelled]


def operator_lines(op: OperatorCoverage) -> dict[str, str]:
    groups = _checklist(op.groups, f"{counted(len(op.groups.ran), 'group')} ran")
    if op.inapplicable:
        verb = "does" if len(op.inapplicable) == 1 else "do"
        groups += f"; {len(op.inapplicable)} {verb} not apply"
    return _printable(
        {
            "dtypes": _checklist(op.dtypes) + _combinations([op]),
            "dimensions": _sizes(op),
            "layouts": _checklist(op.layouts) if op.judged else "",
            "probes": groups if op.judged else "",
            "open": _open([op]),
            "unchecked": _by_reason(op.unchecked, "; "),
        }
    )


def inapplicable(op: OperatorCoverage) -> str:
    return one_line(_by_reason(op.inapplicable, "; "), _MOST_CHARACTERS)


def gaps(op: OperatorCoverage) -> list[str]:
    """How much is missing, as in "2 dtypes not run", to tell which operator is worth a look."""
    if not op.judged:
        return ["not run"]
    lists = {"dtype": op.dtypes, "layout": op.layouts, "probe group": op.groups}
    return [f"{counted(len(x.not_run), noun)} not run" for noun, x in lists.items() if x.not_run]


def _printable(found: Mapping[str, str]) -> dict[str, str]:
    return {label: one_line(text, _MOST_CHARACTERS) for label, text in found.items() if text}


def _checklist(checklist: Checklist, ran: str = "") -> str:
    """`ran` is said in place of the names of what ran."""
    parts = []
    if checklist.ran:
        parts.append(ran or ", ".join(checklist.ran))
    elif not (checklist.partly or checklist.not_run):
        parts.append("none ran")
    if checklist.partly:
        parts.append(f"in part: {_by_reason(checklist.partly)}")
    if checklist.not_run:
        parts.append(f"not run: {_by_reason(checklist.not_run)}")
    return "; ".join(parts)


def _by_reason(reasons: Mapping[str, str], between: str = ", ") -> str:
    """As in "a, b (unsupported), c (no case)"."""
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    return between.join(f"{_some(each, _MOST_ITEMS)} ({reason})" for reason, each in names.items())


def _sizes(op: OperatorCoverage) -> str:
    named = ", ".join(f"{_spoken(name)} {_range(sizes)}" for name, sizes in op.dimensions.items())
    return "; ".join(filter(None, [named, _overall([op])]))


def _overall(ops: Iterable[OperatorCoverage]) -> str:
    pairs = [(op.rank, op.elements) for op in ops if op.rank and op.elements]
    if not pairs:
        return ""
    ranks, elements = (
        SizeRange(min(each.low for each in column), max(each.high for each in column))
        for column in zip(*pairs, strict=True)
    )
    return f"rank {_range(ranks)}; {_range(elements)} elements"


def _open(ops: Collection[OperatorCoverage]) -> str:
    """What the derived bounds could not judge."""
    unjudged: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for dtype, results in (pair for op in ops for pair in op.open.items()):
        unjudged[dtype] += results.open
        total[dtype] += results.total
    parts = []
    if unjudged.total():
        counts = (f"{unjudged[dtype]:,} of {n:,} in {dtype}" for dtype, n in total.items())
        parts.append(f"result elements that may have any value: {', '.join(counts)}")
    elif total:
        parts.append(f"none of {total.total():,} result elements")
    if cases := sum(op.inconclusive for op in ops):
        parts.append(f"{counted(cases, 'inconclusive case')} not counted")
    return "; ".join(parts)


def _spoken(dimension: str) -> str:
    return "leading axes" if dimension == LEADING else dimension


def _range(sizes: SizeRange) -> str:
    return f"{sizes.low:,}" if sizes.low == sizes.high else f"{sizes.low:,} to {sizes.high:,}"


def _summary(ops: Operators) -> dict[str, str]:
    """The lines for several operators, each of which has run."""
    if not ops:
        return {}
    groups = {group for op in ops.values() for group in op.groups.ran}
    return {
        "dtypes": _joined(ops, lambda op: op.dtypes) + _combinations(ops.values()),
        "dimensions": "; ".join([*_all_dimensions(ops), _overall(ops.values())]),
        "layouts": _joined(ops, lambda op: op.layouts),
        "probes": _joined(ops, lambda op: op.groups, f"{counted(len(groups), 'group')} ran"),
        "open": _open(ops.values()),
        "unchecked": _by_reason(_all_unchecked(ops), "; "),
    }


def _joined(ops: Operators, of: Callable[[OperatorCoverage], Checklist], ran: str = "") -> str:
    """What ran in any operator, what ran in none, and the widest gaps that only some have."""
    checklists = {op_name: of(op) for op_name, op in ops.items()}
    names = dict.fromkeys(name for x in checklists.values() for name in (*x.ran, *x.partly))
    nowhere: dict[str, dict[str, None]] = defaultdict(dict)
    lacking: dict[tuple[str, str], list[str]] = defaultdict(list)
    for op_name, checklist in checklists.items():
        for name in checklist.partly:
            lacking[name, "for some parameters"].append(op_name)
        for name, reason in checklist.not_run.items():
            kind = reason.partition(":")[0]
            if name in names:
                lacking[name, kind].append(op_name)
            else:
                nowhere[name][kind] = None
    not_run = {name: " or ".join(kinds) for name, kinds in nowhere.items()}
    text = _checklist(Checklist(tuple(names), {}, not_run), ran)
    # An empty group is the declaration's to mend, so it must not drop off the end.
    widest = sorted(lacking, key=lambda gap: (gap[1] != EMPTY, -len(lacking[gap]), gap))
    some = [f"{name} in {_whom(lacking[name, kind])} ({kind})" for name, kind in widest]
    return f"{text}; missing: {_some(some)}" if some else text


def _all_unchecked(ops: Operators) -> dict[str, str]:
    concerned: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for op_name, op in ops.items():
        for check, reason in op.unchecked.items():
            concerned[check][reason].append(op_name)
    return {
        check: ", or ".join(
            reason if len(names) == len(ops) else f"in {_whom(names)}: {reason}"
            for reason, names in by_reason.items()
        )
        for check, by_reason in concerned.items()
    }


def _whom(ops: Sequence[str]) -> str:
    return ops[0] if len(ops) == 1 else f"{len(ops):,} operators"


def _all_dimensions(ops: Operators) -> Iterator[str]:
    ranges = {
        f"{op_name}'s {_spoken(name)}": sizes
        for op_name, op in ops.items()
        for name, sizes in op.dimensions.items()
    }
    if len(ranges) <= 2 * _MOST_NAMES:
        if ranges:
            yield ", ".join(f"{name} {_range(sizes)}" for name, sizes in ranges.items())
        return
    empty = sum(sizes.low == 0 for sizes in ranges.values())
    small = sorted((sizes.high, name) for name, sizes in ranges.items() if sizes.high <= _LARGE)
    large = len(ranges) - len(small)
    yield f"of {len(ranges):,} named, {empty:,} went down to 0 and {large:,} past {_LARGE:,}"
    if small:
        yield f"the shortest: {_some([f'{name} up to {high:,}' for high, name in small], 3)}"


def _combinations(ops: Collection[OperatorCoverage]) -> str:
    """Each dtype of a cast may run while most pairs do not."""
    ran, total = sum(op.signatures_run for op in ops), sum(op.signatures for op in ops)
    return f"; {ran:,} of {total:,} combinations ran" if 0 < ran < total else ""


def _some(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    shown, more = ", ".join(names[:most]), len(names) - most
    return f"{shown} and {more:,} more" if more > 0 else shown


def _noun(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"
