"""Puts what the harness says of its command line into the terms of `verify`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from opconform._model.finding import Finding
from opconform._model.result import UNDIAGNOSED, Result
from opconform._report.rerun import can_rerun

_PHRASES = {
    r"--case with its id diagnoses this one too.*": "cases= with its id diagnoses this one too",
    r"(?<=not declared): --require-supported.*": "",
    r", which --results keeps": "",
    r"; repeat --dtype for each": "; give a list",
    r"cannot load backend": "cannot load the kernel",
    r"--dtype leaves": "dtypes= leaves",
    r"--dtype ([\w, ]+):": r"dtypes=\1:",
    r"--case (\S+):": r"cases=\1:",
    r"--(timeout|expect)\b": r"\1=",
}


def reworded(text: str) -> str:
    for pattern, words in _PHRASES.items():
        text = re.sub(pattern, words, text)
    return text


def with_reworded_findings(result: Result) -> Result:
    """The other kinds may quote the kernel, whose words stay as they are."""

    def one(finding: Finding) -> Finding:
        ours = finding.kind in (UNDIAGNOSED, "harness")
        return replace(finding, message=reworded(finding.message)) if ours else finding

    return replace(result, findings=tuple(map(one, result.findings))) if result.findings else result


def keywords(values: Mapping[str, object]) -> list[str]:
    """Each as it would be typed in a call."""
    return [
        f"{name}={value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
    ]


def name_of(function: object) -> str | None:
    """What the user probably calls it. A lambda, or a method of an object, does not tell."""
    name, owner = getattr(function, "__name__", None), getattr(function, "__self__", None)
    if not (isinstance(name, str) and name.isidentifier()):
        return None
    if isinstance(owner, type):
        return f"{owner.__name__}.{name}"
    return name if owner is None else None


@dataclass(frozen=True)
class Rerun:
    """Writes the call that runs one case again. `options` are those that decide its verdict."""

    kernel: str
    op: str
    options: Mapping[str, object]

    def __call__(self, result: Result) -> str:
        if not can_rerun(result) or result.call is None:
            return ""
        arguments = [self.kernel, self.op, *keywords({"cases": [result.id], **self.options})]
        return f"opconform.verify({', '.join(arguments)})"
