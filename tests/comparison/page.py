"""The measured part of docs/development/derived-comparison.md."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from comparison.groups import GROUPS
from comparison.slack import SETTINGS, USUAL

PATH = Path(__file__).parents[2] / "docs/development/derived-comparison.md"
BACKENDS = ("cpu", "torch")
_ESCAPES = {
    "open": "The derived bound leaves the result open",
    "zero": "Only the sign of a zero is wrong",
    "tie": "A tie goes to another index",
    "wider": "The derived bound is wider",
}
_CAUSES = {
    "convention": "The formula has another result than the contract",
    "unspecified": "The contract leaves the result unspecified",
    "overflow": "Another form gives an infinity or NaN",
    "underflow": "Another form underflows",
    "rounding": "Another form rounds where the formula does not",
}


def of_probes(measured):
    """`measured` is by operator."""
    counts = sum((each.counts for each in measured.values()), Counter())
    ratios = [np.concatenate(each.ratios) for each in measured.values()]
    medians = np.array([np.median(each) for each in ratios if each.size])
    totals = [
        ["Operators with a formula", len(measured)],
        ["Exact under both bounds", len(measured) - medians.size],
        ["Median width within a factor of 2", np.sum(np.abs(np.log2(medians)) < 1.01)],
        ["Median width over twice the stated one", np.sum(np.log2(medians) >= 1.01)],
        ["Median width under half the stated one", np.sum(np.log2(medians) <= -1.01)],
        ["Probes", f"{counts['probes']:,}"],
        ["Elements that only the derived bound leaves open", _opened(counts)],
    ]
    for backend in BACKENDS:
        outside = sum(_outside(each, backend) for each in measured.values())
        label = f"Results of `{backend}` that only the derived bound rejects"
        totals.append([label, f"{outside:,} of {counts[backend]:,}"])
    rows = [_row(names, [measured[name] for name in names], why) for names, why in GROUPS.items()]
    headings = ["Operators, and why the stated bound stays", "Median", "99%", "Opened", "Outside"]
    return {"totals": _table(["", ""], totals), "operators": _table(headings, rows)}


def _row(names, group, reason):
    ratios = np.concatenate([part for each in group for part in each.ratios])
    widths = [_figure(x) for x in np.percentile(ratios, [50, 99])] if ratios.size else ["exact"] * 2
    outside = {backend: sum(_outside(each, backend) for each in group) for backend in BACKENDS}
    listed = ", ".join(f"{count:,} `{backend}`" for backend, count in outside.items() if count)
    opened = _opened(sum((each.counts for each in group), Counter()))
    return [f"{_listed(names)}<br>{reason}", *widths, opened, listed or "-"]


def _outside(measured, backend):
    return sum(count for (name, _), count in measured.outside.items() if name == backend)


def _opened(counts):
    return f"{counts['opened'] / counts['elements']:.1%}"


def _figure(ratio):
    return f"{ratio:.1f}" if ratio < 10 else f"{float(f'{ratio:.2g}'):,.0f}"


def of_kernels(sources):
    """`sources` has a `Judged` for each kernel, by a key that starts with its operator."""
    totals, escapes, alarms = [], defaultdict(list), defaultdict(list)
    for source, kernels in sources.items():
        honest = [each for each in kernels.values() if not each.faulty]
        faulty = [each for each in kernels.values() if each.faulty]
        passed, caught = sum(not x.causes[USUAL] for x in honest), sum(x.caught for x in faulty)
        totals.append([source, f"{passed} of {len(honest)}", f"{caught} of {len(faulty)}"])
        for (name, *_), each in kernels.items():
            if each.faulty and not each.caught:
                escapes[each.escape].append(name)
            elif not each.faulty and each.causes[USUAL]:
                alarms[min(each.causes[USUAL], key=list(_CAUSES).index)].append(name)
    return {
        "kernels": _table(["Table", "Honest kernels passed", "Faulty kernels caught"], totals),
        "missed": _by_reason("A fault is missed because", _ESCAPES, escapes),
        "rejected": _by_reason("An honest kernel is rejected because", _CAUSES, alarms),
    }


def _by_reason(heading, reasons, found):
    rows = [[text, len(found[k]), _listed(sorted(found[k]))] for k, text in reasons.items()]
    return _table([heading, "Kernels", "Operators"], [row for row in rows if row[1]])


def of_slack(sources):
    rows = []
    for source, kernels in sources.items():
        honest = [each for each in kernels.values() if not each.faulty]
        cells = [
            f"{sum(bool(x.causes[s]) for x in honest)}; {max(x.used[s] for x in honest):.2f}"
            for s in SETTINGS
        ]
        rows.append([source, f"{len(honest):,}", *cells])
    headings = [f"Slack {s.slack:g}, mark {s.mark:g}" for s in SETTINGS]
    return {"slack": _table(["", "Kernels", *headings], rows)}


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _listed(names):
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))
