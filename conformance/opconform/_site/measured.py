"""The measured results, for one operator and for all."""

from collections.abc import Iterable, Mapping, Sequence

from docutils import nodes

from opconform._site import markup
from opconform._site.evidence import EVERY_DTYPE, NOT_RUN, OUTCOMES, MeasuredBackend, OutcomeCounts
from opconform._site.model import FOLDER, OperatorEntry, Site
from opref.dtypes import DTYPES

_MARKS = dict(zip(OUTCOMES, "✓✗∅·", strict=True))
_NOTHING = "Nothing was measured: this site was built without results files."
_TERMS = (
    'Cases count under their first tensor\'s dtype; "refusals" are invalid calls, which must get '
    "the right status. The share of the bound is the most that any element used of the error that "
    "it is allowed: 0% is correctly rounded, and up to 100% passes. ULP is the farthest that an "
    "element lay from the correctly rounded result. It is left out where it says nothing, as when "
    "terms cancel."
)


def operator_results(site: Site, entry: OperatorEntry) -> list[nodes.Node]:
    found = [backend.by_operator.get(entry.key or "", {}) for backend in site.backends]
    if not any(found):
        none = "Nothing was measured: the results files have no case of this operator."
        return [markup.para(none if site.backends else _NOTHING)]
    rows: markup.Rows = [
        [dtype, *(_count_chips(_counts_for(by_dtype, dtype)) for by_dtype in found)]
        for dtype in _dtypes(entry, found)
    ]
    overview = markup.page_link(f"{FOLDER}/measured", "The overview")
    return [
        markup.table(["dtype", *(b.name for b in site.backends)], rows, "opc-measured"),
        markup.note(_TERMS, " ", overview, " describes the runs."),
    ]


def overview(site: Site) -> nodes.section:
    if not site.backends:
        how = markup.code("opconform run --results FILE.jsonl")
        return markup.section("Measured results", markup.para(_NOTHING, " ", how, " writes one."))
    groups = {members[0].family: members for members in site.families.values()}
    groups = {title: [e for e in members if e.key] for title, members in groups.items()}
    paged = {entry.key for entry in site.entries.values()}
    others = sorted({op for backend in site.backends for op in backend.by_operator} - paged)
    if not site.options.only:
        groups["Without a page here"] = [OperatorEntry(op, op, None, None) for op in others]
    legend = [_chip(outcome, f"{_MARKS[outcome]} {outcome}") for outcome in OUTCOMES]
    return markup.section(
        "Measured results",
        markup.para("What each backend did when it was run, whatever it claims to support."),
        _runs(site.backends),
        markup.para(*markup.joined(legend, " ")),
        markup.note(
            "A dtype has failed if one of its cases did, even as a declared failure. Otherwise it "
            "has passed if any did; the operator's page has the counts. Cases that were skipped, "
            "or that the harness could not read or judge, count as not run.",
        ),
        markup.note(_TERMS),
        *(
            markup.section(title, _matrix(site, members), anchor=f"group-{i}")
            for i, (title, members) in enumerate(groups.items())
            if members
        ),
        anchor="measured",
    )


def _runs(backends: Iterable[MeasuredBackend]) -> nodes.Node:
    rows: markup.Rows = []
    for backend in backends:
        header = backend.header
        about = [str(header.get("runtime") or ""), str(header.get("started") or "")[:10]]
        if (header.get("filters") or {}).get("quick"):
            about.append("the cases of --quick alone")
        name = markup.box(
            "", markup.para(backend.name), markup.note("; ".join(filter(None, about)))
        )
        rows.append([name, *(f"{backend.total.counts[outcome]:,}" for outcome in OUTCOMES)])
    return markup.table(["Backend", *map(str.capitalize, OUTCOMES)], rows)


def _matrix(site: Site, entries: Iterable[OperatorEntry]) -> nodes.Node:
    rows = []
    for entry in entries:
        key = entry.key or ""
        found = [backend.by_operator.get(key, {}) for backend in site.backends]
        name = markup.page_link(entry.page, entry.name) if entry.slug else entry.name
        cells = [
            [*_dtype_chips(by_dtype, _dtypes(entry, found)), *_error(b.accuracy.get(key, ""))]
            for b, by_dtype in zip(site.backends, found, strict=True)
        ]
        rows.append([name, *cells])
    return markup.table(["Operator", *(b.name for b in site.backends)], rows, "opc-measured")


def _dtypes(entry: OperatorEntry, found: Iterable[Mapping[str, OutcomeCounts]]) -> list[str]:
    """Those that were measured, and those of the contract that were not."""
    names = {dtype for by_dtype in found for dtype in by_dtype}
    if entry.contract:
        names |= {(s.inputs or s.outputs)[0] for s in entry.contract.signatures}
    names = names - {EVERY_DTYPE} or names
    return [*(dtype for dtype in DTYPES if dtype in names), *sorted(names - DTYPES.keys())]


def _counts_for(by_dtype: Mapping[str, OutcomeCounts], dtype: str) -> OutcomeCounts:
    return by_dtype.get(dtype) or by_dtype.get(EVERY_DTYPE) or OutcomeCounts()


def _chip(outcome: str, text: str) -> nodes.Node:
    return markup.span(f"opc-chip opc-{outcome.replace(' ', '-')}", text)


def _count_chips(each: OutcomeCounts) -> list[markup.Inline]:
    chips = [_chip(o, f"{each.counts[o]:,} {o}") for o in OUTCOMES if each.counts[o]]
    return [*markup.joined(chips or [_chip(NOT_RUN, NOT_RUN)], " "), *_error(each.accuracy)]


def _dtype_chips(
    by_dtype: Mapping[str, OutcomeCounts], dtypes: Sequence[str]
) -> list[markup.Inline]:
    outcomes = {dtype: _counts_for(by_dtype, dtype).outcome for dtype in dtypes}
    if len(kinds := set(outcomes.values()) or {NOT_RUN}) == 1 and kinds <= set(OUTCOMES[2:]):
        (outcome,) = kinds
        return [_chip(outcome, f"{_MARKS[outcome]} {outcome}")]
    chips = [_chip(o, f"{_MARKS[o]} {_short(dtype)}") for dtype, o in outcomes.items()]
    return markup.joined(chips, " ")


def _short(dtype: str) -> str:
    """``bfloat16`` as ``bf16``, to fit the overview's cells."""
    return dtype.replace("float", "f").replace("uint", "u").replace("int", "i")


def _error(text: str) -> list[markup.Inline]:
    figures = (markup.span("opc-number", figure) for figure in text.split(", "))
    return [" ", markup.span("opc-error", *markup.joined(figures))] if text else []
