"""Whether `--resume` may go on with a results file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from opconform._model.errors import UsageError
from opconform._report.results_file import (
    ResultsFile,
    Stored,
    build_differences,
    differences,
    read_results,
)

_NO_DIGESTS = "{} has no digests, so a change of the kernels since would go unseen"


def earlier(path: Path | None) -> Stored | None:
    """What there is to resume. A run that died before its first line was whole left nothing."""
    if path is None:
        raise UsageError("--resume needs the --results file to go on with")
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return read_results(path) if file.readline().endswith(b"\n") else None


def predates_the_probes(stored: Stored, header: Mapping[str, Any]) -> bool:
    """Whether the file is of this same run, but by a release with no checksums and other probes."""
    old, filters = stored.header, header["filters"]
    with_probes = filters["probes"] != "none" and (
        filters["probes"] or filters["opt_in"] or not header["paths"]
    )
    same = ("shard", "paths", "filters", "environment")
    return (
        bool(with_probes)
        and "ids" not in old
        and old.get("suite") != header["suite"]
        and not differences(old | {"suite": header["suite"]}, header, same)
    )


def carry_over(stored: Stored, header: Mapping[str, Any], note: Callable[[str], None]) -> Stored:
    """Rewrite a file that `predates_the_probes`, so that it fits the present ones.

    Its digest cannot tell new probes from changed rows, so only the probes' results are kept.
    """
    path = stored.path.resolve()
    whole = path.with_name(f".{path.name}.part")  # a full disk must not cost the old file
    try:
        with ResultsFile(path, header, after=stored), ResultsFile(whole, header) as file:
            for result in stored.results:
                if result.file is None:
                    file.write(result)
            whole.replace(path)
    finally:
        whole.unlink(missing_ok=True)
    note(f"{stored.path} is from a release with other probes: only their results are kept")
    note(_NO_DIGESTS.format(stored.path))
    return read_results(stored.path)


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
            note(_NO_DIGESTS.format(stored.path))
        if old.get("runtime", header["runtime"]) != header["runtime"]:
            note(f"the results in {stored.path} so far are from the runtime {old['runtime']}")
        return
    raise UsageError(f"cannot resume {stored.path}: {cause}")
