"""Writes a draft's TOML in few lines. tomli_w gives each item of a list a line of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

_WIDTH = 100
_INDENT = "    "
_ENTRY_LISTS = ("variant", "approximate", "tolerate", "dense_only", "refuses", "lacks")


def table(fields: Mapping[str, Any]) -> str:
    """The keys that have a value."""
    return "".join(_assignment(key, value) for key, value in fields.items() if value)


def profile_text(profile: Mapping[str, Any]) -> str:
    keys = sorted(profile, key=lambda key: _ENTRY_LISTS.index(key) if key in _ENTRY_LISTS else -1)
    body = table({key: profile[key] for key in keys})
    return body and f"[profile]\n{body}"


def one_or_all(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else list(values)


def _assignment(key: str, value: Any) -> str:
    line = f"{_key(key)} = {_inline(value)}"
    if len(line) <= _WIDTH or not isinstance(value, list):
        return f"{line}\n"
    lines = [""]
    for item in value:
        text = f"{_inline(item)},"
        if lines[-1] and (isinstance(item, dict) or len(f"{_INDENT}{lines[-1]} {text}") > _WIDTH):
            lines.append("")
        lines[-1] = f"{lines[-1]} {text}".lstrip()
    body = "".join(f"{_INDENT}{text}\n" for text in lines)
    return f"{_key(key)} = [\n{body}]\n"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_inline(item)}' for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"k": value}).removeprefix("k = ").removesuffix("\n")


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")
