import re

import pytest

from opconform._expectations.file import Expectations
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from support.harness import ROOT

ENTRY = '[[known]]\nop = "relu"\nreason = "why"\n'
GOOD = f'{ENTRY}cases = [\n  "a#]", # [[known]]\n]\n'
VARIANT = '[[profile.variant]]\nop = "hardtanh_grad"\nname = "closed"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{GOOD}{ENTRY}  dtyp = 'x'", "11:3: known has no key 'dtyp'; did you mean dtype?"),
        (
            f"{ENTRY}dtype = [\n'fp16', 'flaot32']",
            "6:10: unknown dtype 'flaot32'; did you mean float32?",
        ),
        (
            "[[known]]\nop = 'rellu'\nreason = 'x'",
            "3:7: unknown operator 'rellu'; did you mean relu?",
        ),
        (f"{GOOD}[[known]]\nop = 'relu'", "8:1: this entry needs the key reason"),
        ("[[known]]\nop = 'relu'\nreason = ' '", "4:1: reason must be some text"),
        (ENTRY, "2:1: this entry is too broad"),
        (f"{ENTRY}status = 'error'", "5:11: error is no fault of the backend"),
        (f"{ENTRY}kind = 'invalid'", "5:9: invalid is no fault of the backend"),
        (f"{ENTRY}kind = 'valeu'", "5:9: unknown kind 'valeu'; did you mean value?"),
        (f"{ENTRY}kind = 'value'\nstatus = 'crash'", "5:9: the status crash never has"),
        (f"{ENTRY}kind = 'value'\ncases = 'a*'\nsometimes = true", "7:1: an entry that may pass"),
        (f"{ENTRY}message = '*'", "5:1: this pattern matches every message"),
        (f"{ENTRY}cases = []", "5:1: cases must be"),
        (f"{ENTRY}max_ulp = nan", "5:1: max_ulp must be a number above 0"),
        (f"{ENTRY}kind = value", "5:8: invalid value; text needs quotes"),
        (f"{ENTRY}kind = \u201cvalue\u201d", "5:8: invalid value; type U+201C as plain ASCII"),
        ("[known]\nop = 'relu'", "2:1: known must be a list of entries, each under [[known]]"),
        ("known = [{op = 'relu', reason = 'x', knid = 1}]", "2:38: known has no key 'knid'"),
        ("[profile]\nflush_subnormals = true", "3:1: profile has no key 'flush_subnormals'; did"),
        ("profile.refuses_empty = 1", "2:1: refuses_empty must be true, false or a list of names"),
        ("profile.flushes_subnormals = ['int8']", "2:32: int8 has no subnormals"),
        (VARIANT.replace("closed", "close"), "4:9: unknown variant of hardtanh_grad: 'close'; did"),
        (VARIANT * 2, "6:7: the entry on line 2 covers hardtanh_grad already"),
        ("[[profile.approximate]]\nop = 'exp'\nreason = 'x'", "2:1: this entry needs a budget"),
        ("```", "2:1: invalid statement; remove the Markdown fence"),
        ("suite = 'gone'", "2:10: gone: no such file or folder"),
        ('"\\u001b" = 1', r"2:1: the file has no key '\x1b'"),
    ],
)
def test_an_error_names_its_place_and_cause(load, text, message):
    with pytest.raises(UsageError) as error:
        load(text)
    assert str(error.value).startswith(f"x.toml:{message}")


def read(path, data):
    path.write_bytes(data)
    return Expectations(Settings(expect=str(path)), print)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "1:1: an expectations file starts with: format = 1"),
        (b"format = 2\nnew = 1", "1:1: has format 2; this release reads 1"),
        (b"format = 1\n# caf\xe9", "2:6: this byte is not UTF-8"),
        (b"a = " + b"[" * 5000, "1:1: brackets are nested too deeply"),
        (b" " * (9 << 20), " an expectations file holds at most 8 MiB"),
    ],
    ids=range(5),
)
def test_a_file_of_another_sort_is_refused(tmp_path, data, message):
    with pytest.raises(UsageError, match=f"x.toml:{message}"):
        read(tmp_path / "x.toml", data)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_file(tmp_path, encoding):
    text = f"format = 1\n{GOOD}"
    saved = read(tmp_path / "x.toml", text.replace("\n", "\r\n").encode(encoding))
    assert saved.header == read(tmp_path / "x.toml", text.encode()).header


def test_the_documented_files_read(tmp_path):
    page = (ROOT / "docs/reference/expectations.md").read_text()
    blocks = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    headers = [read(tmp_path / "x.toml", block.encode()).header for block in blocks]
    assert [header["expectations"]["known"] for header in headers] == [1, 1, 1, 0, 0, 0, 0, 0, 0]
