"""Whether `--resume` may go on with a results file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from opconform._errors import UsageError
from opconform._report.results_file import Stored, build_differences, differences, read_results


def earlier(path: Path | None) -> Stored | None:
    """What there is to resume. A run that died before its first line was whole left nothing."""
    if path is None:
        raise UsageError("--resume needs the --results file to go on with")
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return read_results(path) if file.readline().endswith(b"\n") else None


def check(stored: Stored, header: Mapping[str, Any], note: Callable[[str], None]) -> None:
    """Raise `UsageError` unless the stored results are those that this run would have got."""
    old = stored.header
    if changed := differences(old, header, ("shard", "cases")):
        cause = f"it is from {changed}"
    elif old.get("ids", header["ids"]) != header["ids"]:
        cause = "it is from a rerun of other cases"
    elif old.get("asked", header["asked"]) != header["asked"]:
        cause = "it is from a run that asked for other operators or cases"
    elif changed := build_differences(old, header):
        cause = f"{changed} has changed since; run without --resume"
    elif old.get("data", header["data"]) != header["data"]:
        cause = "a data or golden file that its rows name has changed since; run without --resume"
    else:
        if "contents" not in old:
            note(f"{stored.path} has no digests, so a change of the kernels since would go unseen")
        if old.get("runtime", header["runtime"]) != header["runtime"]:
            note(f"the results in {stored.path} so far are from the runtime {old['runtime']}")
        return
    raise UsageError(f"cannot resume {stored.path}: {cause}")
