"""Measures how many of a suite's problems are judged, when each is scaled down.

A problem is judged if its own code passes, and fails on ordinary data once its result is 0.1% off,
or off by one if it is an integer. A result in 16 bits is made 2% off, since 0.1% is rounded away.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import opconform
from opconform._data import choose
from opconform._model.errors import UsageError
from opconform._problems.formats import load_problem
from opconform._problems.request import ProblemRequest
from opconform._verify.plain_calls import plain_calls
from opref.bounds import margin
from opref.dtypes import is_float

FOLDERS = {"KernelBench/level1": "*.py", "flashinfer_trace/definitions": "*/*.json"}


def problem_files(checkout: Path) -> list[Path]:
    """Of a checkout of either suite; or else the files in that folder itself."""
    found = [file for name, glob in FOLDERS.items() for file in (checkout / name).glob(glob)]
    found = found or [*checkout.glob("*.py"), *checkout.glob("*.json")]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), str(file)))


def wrong(result):
    if isinstance(result, tuple):
        return (wrong(result[0]), *result[1:])
    if result.is_floating_point():
        return (result.double() * (1.001 if result.itemsize > 2 else 1.02)).to(result.dtype)
    return ~result if result.dtype == torch.bool else result + 1


def width_and_share(op, kernel) -> dict[str, float]:
    """On one ordinary probe, if the first result is float32.

    The width is the median bound over the results' mean size. The share is PyTorch's largest error
    over its bound, to which the last rounding is added.
    """
    drawn = choose(plain_calls(op, ())[0], op, 0)
    if any(is_float(spec.dtype) and spec.dtype != "float32" for spec in drawn.call.inputs):
        return {}
    got = kernel(*(torch.from_numpy(np.array(x)) for x in drawn.inputs))
    got, estimate = (got[0] if isinstance(got, tuple) else got).numpy(), drawn.estimates[0]
    if got.dtype != np.float32:
        return {}
    value, bound = estimate.value, margin(estimate, "float32")
    if estimate.span:
        bound = np.maximum.reduce([bound, value - estimate.span[0], estimate.span[1] - value])
    kept = np.isfinite(value) & (value != 0) & ~np.asarray(estimate.unspecified)
    if not kept.any():
        return {}
    value, bound, got = value[kept], np.asarray(bound)[kept], got[kept]
    share = np.abs(got - value) / (bound + np.spacing(np.abs(got)) / 2)
    width = float(np.median(bound) / np.abs(value).mean())
    return {"width": width, "share": float(share[bound > 0].max(initial=0))}


def measure(file: Path, quick: bool, cases: list[str] | None) -> dict:
    problem = load_problem(ProblemRequest(file, scale_down=True))
    with tempfile.TemporaryDirectory() as folder:
        loaded, pairing = problem.kernel(Path(folder))
    op = problem.operator(pairing)

    def kernel(*inputs, **attrs):
        return loaded(*inputs, **attrs)

    right = opconform.verify(kernel, op, quick=quick, cases=cases, isolate=False)
    off = opconform.verify(
        lambda *inputs, **attrs: wrong(loaded(*inputs, **attrs)),
        op,
        cases="*/dtype/*/ordinary",
        isolate=False,
    )
    caught = any(failure.status == "fail" for failure in off.failures)
    why = repr(right) if not right.ok else "" if caught else "a wrong result passes"
    record = {"why": why, "counts": dict(right.counts), "notes": problem.notes}
    return record | width_and_share(op, kernel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of KernelBench or FlashInfer-Bench")
    parser.add_argument("--quick", action="store_true", help="as in opconform verify")
    parser.add_argument("--case", action="append", help="likewise")
    parser.add_argument("--only", default="", help="a regular expression for the files' names")
    parser.add_argument("--records", type=Path, help="write JSON Lines here")
    args = parser.parse_args()
    files = [file for file in problem_files(args.checkout) if re.search(args.only, file.name)]
    if not files:
        parser.error(f"no problems were found in {args.checkout}")
    records = []
    for file in files:
        started = time.process_time()
        try:
            record = measure(file, args.quick, args.case)
        except (UsageError, ValueError) as error:
            record = {"why": str(error).replace(str(file), "")}
        record |= {"name": file.stem, "seconds": round(time.process_time() - started, 1)}
        records.append(record)
        print(
            f"{file.stem[:50]:50} {record['seconds']:5} s  {record['why'] or 'judged'}", flush=True
        )
        if args.records:
            args.records.write_text("".join(json.dumps(each) + "\n" for each in records))
    print(f"judged: {sum(not record['why'] for record in records)} of {len(records)}")
    if measured := [record for record in records if "width" in record]:
        widths = [record["width"] for record in measured]
        most = max(measured, key=lambda record: record["share"])
        print(
            f"widths ({len(widths)}): median {statistics.median(widths):.2g}, top {max(widths):.2g}"
        )
        print(f"largest share of the bound: {most['share']:.2f}, in {most['name']}")


if __name__ == "__main__":
    main()
