"""However a run is ended, it prints no traceback, writes what it can and leaves no process."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from opconform._report.interrupts import Interrupts
from support.processes import descendants, gone, started, wait_until, write_kernel

# It holds the GIL while it hangs, so that no thread of the worker could end it.
HANGS = """
import ctypes, os, pathlib, subprocess, time
def hang():
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path("hanging").touch()
    ctypes.PyDLL(None).sleep(600)
def neg(x):
    if x.size == 4:
        hang()
    return -x
"""
SIZES = {"a": 3, "b": 4}


def stop(folder, process, number):
    """Signal the whole job once it hangs. Returns what it wrote to stderr."""
    wait_until((folder / "hanging").exists)
    others = descendants(process)
    os.killpg(process.pid, number)
    wait_until(lambda: all(map(gone, others)))
    return process.communicate(timeout=120)[1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_cancelled_run_writes_its_reports(tmp_path, number):
    words = write_kernel(tmp_path, HANGS, SIZES)

    def not_ignored():
        signal.signal(number, signal.SIG_DFL)

    options = ("--junit", "r.xml", "--results", "r.jsonl")
    with started(tmp_path, *words, *options, preexec_fn=not_ignored) as process:
        wait_until((tmp_path / "hanging").exists)
        wait_until(lambda: (tmp_path / "r.jsonl").read_text().count("\n") == 2)
        process.send_signal(number)  # `timeout` sends it to the process, and then to its group
        assert stop(tmp_path, process, number).endswith(f"interrupted by {number.name}\n")
    assert process.returncode == 128 + number
    report = (tmp_path / "r.xml").read_text()
    assert 'name="a"' in report
    assert "incomplete" in report


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_hanging_load_ends_with_the_run(tmp_path, number):
    words = write_kernel(tmp_path, HANGS + "hang()", SIZES)
    (tmp_path / "r.xml").write_text("an old, green report")
    with started(tmp_path, *words, "--junit", "r.xml") as process:
        assert "Traceback" not in stop(tmp_path, process, number)
    if number == signal.SIGINT:
        assert process.returncode == 130
        assert "<error" in (tmp_path / "r.xml").read_text()


def test_ctrl_c_while_the_workers_start(tmp_path):
    with started(tmp_path, *write_kernel(tmp_path, HANGS, SIZES)) as process:
        wait_until(lambda: descendants(process))
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=120)[1] == "opconform: interrupted\n"
    assert process.returncode == 130


def test_a_signal_that_strikes_in_a_finaliser_is_not_lost():
    class Struck:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    with Interrupts().raising(), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        Struck()
        time.sleep(120)


WAITS = """
import os, pathlib, time
def neg(x):
    if x.size == 3:
        pathlib.Path("waiting").touch()
        while not os.path.exists("go"):
            time.sleep(0.02)
    print("a line")
    return os.abort() if x.size == 4 else -x
"""


def statuses(folder):
    _, *lines = (folder / "r.jsonl").read_text().splitlines()
    return {record["id"]: record["status"] for record in map(json.loads, lines)}


@pytest.mark.parametrize("early", [True, False])
def test_a_killed_fork_server_costs_no_case(tmp_path, early):
    words = write_kernel(tmp_path, WAITS, {"a": 3, "b": 4, "c": 5})
    with started(tmp_path, *words, "--results", "r.jsonl") as process:
        wait_until(lambda: descendants(process) if early else (tmp_path / "waiting").exists())
        (server,) = psutil.Process(process.pid).children()
        wait_until(lambda: "-c" in server.cmdline())
        server.kill()
        (tmp_path / "go").touch()
        assert process.communicate(timeout=120)[1] == ""
    assert statuses(tmp_path) == {"a": "pass", "b": "crash", "c": "pass"}


def test_closed_streams_change_no_verdict(tmp_path):
    words = [*write_kernel(tmp_path, WAITS, {"c": 5}), "--results", "r.jsonl"]
    command = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", sys.executable, "-m", "opconform"]
    assert subprocess.run([*command, *words], cwd=tmp_path).returncode == 0
    assert statuses(tmp_path) == {"c": "pass"}


def test_a_reader_that_leaves_ends_the_run_and_fails_no_kernel(tmp_path):
    words = write_kernel(tmp_path, WAITS, {"a": 3})
    with started(tmp_path, *words, "--results", "r.jsonl", stdout=subprocess.PIPE) as process:
        wait_until((tmp_path / "waiting").exists)
        process.stdout.readline()
        process.stdout.close()
        (tmp_path / "go").touch()
        assert process.stderr.read() == ""
        assert process.wait(120) == 141
    assert statuses(tmp_path) == {"a": "pass"}


@pytest.mark.parametrize(("words", "code"), [(["--version"], 0), (["nothing"], 2)])
def test_a_short_command_needs_no_reader(tmp_path, words, code):
    reader, writer = os.pipe()
    os.close(reader)
    with started(tmp_path, *words, stdout=writer, stderr=writer) as process:
        os.close(writer)
        assert process.wait(120) in (code, 141)
