"""The bundled rows on every instruction set that the CPU has."""

import pytest

from support.harness import IN_FULL, ROOT, opconform
from support.isas import available


@pytest.mark.parametrize("isa", available())
def test_every_row_passes(tmp_path, isa):
    env = {"OPCONFORM_ISA": isa, "OPCONFORM_THREADS": "3"}
    strict = "--require-supported", f"--expect={ROOT / 'expectations/cpu.toml'}"
    rows = [ROOT / "csv_cases", *([] if IN_FULL else ["--quick"])]
    run = opconform(tmp_path, "run", *rows, "--jobs", 1, *strict, env=env)
    assert run.header["runtime"] == f"{isa}, 3 threads"
    assert run.code == 0, run.out
    assert "pass" in run.statuses().values()
