"""Compares the facts of `surface.py`. Additions are allowed, unless callers must supply them.

| Key of a fact | Must |
|---|---|
| `is` | stay as it is |
| `holds` | lose no item |
| `demands` | gain no item |
| `parameters` | take every call that they took, with the same meaning |
"""

from dataclasses import dataclass


def breaks(old, new):
    """A line for each way in which a program written for `old` may fail under `new`."""
    for name, fact in old.items():
        if name not in new:
            yield f"{name} is gone"
        else:
            yield from (f"{name}: {reason}" for reason in _reasons(fact, new[name]))


def _reasons(old, new):
    if "is" in old and old["is"] != new.get("is"):
        yield f"was {old['is']}, and is {new.get('is')}"
    for item in old.get("holds", ()):
        if item not in new.get("holds", ()):
            yield f"lost {item}"
    for item in new.get("demands", ()):
        if item not in old.get("demands", ()):
            yield f"demands {item}"
    if "parameters" in old and "parameters" not in new:
        yield "cannot be called"
    elif "parameters" in old:
        yield from _call_reasons(old["parameters"], new["parameters"])


@dataclass(frozen=True)
class _Parameter:
    name: str
    position: int | None
    by_name: bool
    default: str | None


def _parsed(listed):
    parameters, positional, by_name = [], True, "/" not in listed
    for text in listed:
        if text == "/":
            by_name = True
        elif text.startswith("*"):
            positional = False
        else:
            name, equals, default = text.partition("=")
            position = len(parameters) if positional else None
            parameters.append(_Parameter(name, position, by_name, default if equals else None))
    return parameters


def _catch_alls(listed):
    return {"*" * text.count("*", 0, 2) for text in listed if text[0] == "*" and text != "*"}


def _call_reasons(old, new):
    for stars in sorted(_catch_alls(old) - _catch_alls(new)):
        yield f"lost its {stars} parameter"
    added = _parsed(new)
    for was in _parsed(old):
        same = (
            p for p in added if (p.name == was.name if was.by_name else p.position == was.position)
        )
        now = next(same, None)
        if now is None:
            yield f"lost the parameter {was.name}"
            continue
        added.remove(now)
        if was.position not in (None, now.position):
            yield f"moved the parameter {was.name}"
        if was.by_name and not now.by_name:
            yield f"does not take {was.name} by name"
        if was.default not in (None, now.default):
            yield f"the default of {was.name} was {was.default}, and is {now.default}"
    for parameter in added:
        if parameter.default is None:
            yield f"demands the parameter {parameter.name}"
        elif parameter.position is not None and "*" in _catch_alls(old):
            yield f"{parameter.name} takes what went to the * parameter"
