"""Shows the failure that is saved in this folder. It needs only numpy.

    python show.py [HOW_MANY_ELEMENTS]

case.json describes the call. Each .npy file holds one tensor, dense and in its own dtype, but for
those that numpy lacks, which are saved as their bits. `load` gives those as float32 or complex64.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent


def load(tensor: dict[str, Any], role: str) -> Any:
    values = np.load(HERE / tensor["files"][role])
    if role == "wrong":
        return values
    if tensor["dtype"] == "bfloat16":
        return np.asarray(values.astype(np.uint32) << np.uint32(16), np.uint32).view(np.float32)
    if tensor["dtype"] == "complex32":
        return values[..., None].view(np.float16).astype(np.float32).view(np.complex64)[..., 0]
    table = HERE / f"{tensor['dtype']}.npy"  # the value of each bit pattern
    return np.load(table)[values] if table.exists() else values


def say(text: str) -> None:
    """Ids and messages come from other people, and must not steer the terminal."""
    print("".join(c if " " <= c <= "~" or c == "\n" else ascii(c)[1:-1] for c in text))


def describe(tensor: dict[str, Any]) -> str:
    if "dtype" not in tensor:
        return f"{tensor['name']}: absent"
    view = tensor["view"]
    layout = f"strides {view['strides']}, offset {view['offset']}" if view else "dense"
    return f"{tensor['name']}: {tensor['dtype']} {tensor['shape']}, {layout}"


def show_mismatch(case: dict[str, Any], output: dict[str, Any], most: int) -> None:
    wrong = load(output, "wrong")
    say(f"  {np.count_nonzero(wrong)} of {wrong.size} elements are wrong")
    columns = {
        x["name"]: np.broadcast_to(load(x, "values"), wrong.shape)
        for x in case["inputs"]
        if x["files"] and lines_up(x["shape"], output["shape"], broadcasts=case["elementwise"])
    }
    roles = [role for role in ("got", "golden", "low", "high") if role in output["files"]]
    pairs = [*columns.items(), *((role, load(output, role)) for role in roles)]
    for index in np.argwhere(wrong)[:most].tolist():
        say(f"  {index}: " + ", ".join(f"{name}={x[tuple(index)]!s}" for name, x in pairs))


def lines_up(shape: list[int], full: list[int], *, broadcasts: bool) -> bool:
    fits = len(shape) <= len(full) and all(
        n in (1, full[i - len(shape)]) for i, n in enumerate(shape)
    )
    return shape == full or (broadcasts and fits)


def main(most: int) -> None:
    case = json.loads((HERE / "case.json").read_text())
    say(f"{case['status'].upper()} {case['id']}: {case['op']} on {case['backend']}")
    for finding in case["findings"]:
        say("  " + finding.replace("\n", "\n    "))
    for name, value in case.get("attributes", {}).items():
        say(f"attribute {name} = {value}")
    for tensor in case["inputs"]:
        say(f"input {describe(tensor)}")
        if tensor["files"]:
            say("  " + np.array2string(load(tensor, "values").ravel(), threshold=most))
    for tensor in case["outputs"]:
        say(f"output {describe(tensor)}")
        if "wrong" in tensor["files"]:
            show_mismatch(case, tensor, most)
        elif "got" not in tensor["files"]:
            say(
                "  the call returned nothing; the golden values are in " + tensor["files"]["golden"]
            )
    say(f"rerun: {case['rerun']}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
