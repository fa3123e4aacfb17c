"""A board that stores the reference's results passes, whatever the operator's tensors are like."""

import json

import numpy as np
import pytest

import opref
from opconform._cli import main
from opconform._data import expect, plan
from opconform._golden import manifest
from opconform._golden.board.returned import sent_images
from opconform._golden.stored import case_of, tensor_of
from opref.dtypes import DTYPES, round_to


def play_board(folder):
    for entry in manifest.read(folder):
        sent, op = sent_images(entry, folder), opref.get(entry["op"])
        pairs = zip(entry["inputs"], sent.regions, strict=False)
        values = [
            stored and place.values(sent.data[0], tensor_of(stored)) for stored, place in pairs
        ]
        case = case_of(entry, op, folder, values)
        op = case.conditions.reading_of(op)
        estimates = expect(case, op, plan(case, op), case.inputs.like(values), None)
        images = sent.data.copy()
        for y, place, due in zip(case.outputs, sent.regions[len(values) :], estimates, strict=True):
            dtype = np.dtype(DTYPES[y.stored.dtype].numpy)
            strides = [s * dtype.itemsize for s in y.view.strides] if y.view and y.size else None
            for image in images:
                view = np.ndarray(y.stored.shape, dtype, image, place.first_byte(y), strides)
                view[...] = y.encode(round_to(due.value, y.dtype))
        (folder / entry["result"]).write_bytes(images.tobytes())


# Lists with state, packed and complex dtypes, random draws, data-dependent shapes, open results.
@pytest.mark.parametrize("op", ["multi_adamw_update", "cast", "rand_zipfian", "non_zero", "div"])
def test_the_reference_passes(tmp_path, op):
    groups = [f"--case=probe/*/{group}/*" for group in ("dtype", "layout")]
    words = [op, "--quick", *groups, "--max-elements=2000", "--out", str(tmp_path)]
    assert main(["gen-data", *words]) == 0
    play_board(tmp_path)
    results = tmp_path / "results.jsonl"
    assert main(["compare-data", str(tmp_path), "--results", str(results)]) == 0
    statuses = {json.loads(line)["status"] for line in results.read_text().splitlines()[1:]}
    assert statuses - {"skipped"} == {"pass"}
