"""The measured part of docs/development/planted-faults.md."""

from pathlib import Path

from mutants.catalogue import REWRITES
from mutants.uniform import RULES

PATH = Path(__file__).parents[2] / "docs/development/planted-faults.md"
_HEADINGS = ("Probes", "Uniform, PyTorch", "Uniform, TTK")


def tables(verdicts, uniform, alarmed):
    """`uniform` gives the rules that each mutant breaks. `alarmed` names rewrites that failed."""
    caught = {
        v.fault: [v.complaint is None, *(rule in uniform[v.fault.name] for rule in RULES)]
        for v in verdicts
    }
    flagged = {r: [r.name in alarmed, *(x in uniform[r.name] for x in RULES)] for r in REWRITES}
    methods = range(len(_HEADINGS))
    found = [[fault for fault, marks in caught.items() if marks[i]] for i in methods]
    totals = [
        [f"Classes caught, of {len({fault.defect for fault in caught})}"]
        + [len({fault.defect for fault in each}) for each in found],
        [f"Faults caught, of {len(caught)}", *map(len, found)],
        [f"Correct kernels rejected, of {len(flagged)}"]
        + [sum(marks[i] for marks in flagged.values()) for i in methods],
    ]
    faults = [
        [f"`{f.defect}`", f"`{f.name}`", f"`{f.op}`", f.description]
        + ["caught" if mark else "-" for mark in marks]
        for f, marks in caught.items()
    ]
    rewrites = [
        [f"`{r.name}`", ", ".join(f"`{op}`" for op in r.ops), r.description]
        + ["rejected" if mark else "passes" for mark in marks]
        for r, marks in flagged.items()
    ]
    return {
        "totals": _table([""], totals),
        "faults": _table(["Class", "Mutant", "Operator", "Fault"], faults),
        "rewrites": _table(["Mutant", "Operators", "Method"], rewrites),
    }


def filled(text, measured):
    """`text` with each table between its two comments."""
    for name, table in measured.items():
        opening, closing = f"<!-- measured: {name} -->\n", "<!-- end -->"
        start = text.index(opening) + len(opening)
        text = f"{text[:start]}\n{table}\n\n{text[text.index(closing, start) :]}"
    return text


def _table(headings, rows):
    headings = [*headings, *_HEADINGS]
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
