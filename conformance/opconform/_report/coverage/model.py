"""The coverage of a run. `dataclasses.asdict` of it is the summary in a results file."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class SizeRange:
    """The least and the greatest size that ran. It does not say that all between them did."""

    low: int
    high: int


@dataclass(frozen=True)
class OpenResults:
    """Of `total` result elements in the cases that were judged, how many could have any value."""

    open: int
    total: int


@dataclass(frozen=True)
class Checklist:
    """Which of an operator's dtypes, layouts or groups of probes were tested.

    Attributes:
        partly: Each with what it lacks, such as a dtype that one parameter never had.
        not_run: Each with the reason, such as "unsupported", "skipped", "empty" or "no case".
    """

    ran: tuple[str, ...]
    partly: Mapping[str, str]
    not_run: Mapping[str, str]


@dataclass(frozen=True)
class OperatorCoverage:
    """One operator's part. Only a case whose kernel was called and judged counts as having run.

    Attributes:
        cases: How many results the operator has.
        judged: How many of those ran.
        signatures: How many combinations of dtypes the contract has.
        signatures_run: How many of those ran.
        dimensions: By the names in the declaration's shape patterns.
        rank: Of a call's tensor with the most axes. None if no valid call ran.
        elements: Of a call's largest tensor. None if no valid call ran.
        groups: The groups of probes, but for those that do not apply.
        inapplicable: The groups that have nothing to try on this operator, each with the reason.
        unchecked: The checks that could not have shown a fault, each with the reason.
        inconclusive: How many cases are no evidence, since their derived bound was too wide.
        open: For a derived operator, by the dtype of the results.
    """

    cases: int
    judged: int
    dtypes: Checklist
    signatures: int
    signatures_run: int
    dimensions: Mapping[str, SizeRange]
    rank: SizeRange | None
    elements: SizeRange | None
    layouts: Checklist
    groups: Checklist
    inapplicable: Mapping[str, str]
    unchecked: Mapping[str, str]
    inconclusive: int = 0
    open: Mapping[str, OpenResults] = field(default_factory=dict)


@dataclass(frozen=True)
class Coverage:
    """What one run on one backend tested, and what it did not.

    Attributes:
        cases: How many results were due.
        judged: In how many the kernel was called and judged.
        narrowed: Each thing that made the run smaller than its operators' whole suite.
    """

    backend: str
    cases: int
    judged: int
    narrowed: tuple[str, ...]
    operators: Mapping[str, OperatorCoverage]
