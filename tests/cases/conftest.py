import csv
import io
from pathlib import Path

import pytest

import opref
from opconform._casefiles import read_cases
from opconform._model.case import Case
from opconform._model.result import Result

KERNEL_ROW = {
    "testcase_name": "t",
    "op_name": "hardtanh_grad",
    "input_shapes": "((4,2),(4,2))",
    "input_dtypes": "('float32',)",
}


class Reader:
    """Writes case files into a scratch folder and reads them back."""

    samples = Path(__file__).parent / "samples"

    def __init__(self, folder):
        self.folder, self.notes = folder, []

    def paths(self, *paths, **options):
        return list(read_cases(paths, opref.operators(), note=self.notes.append, **options))

    def write(self, content, name="cases.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def text(self, content, **options):
        return self.paths(self.write(content), **options)

    def table(self, *rows):
        """Each row overrides the cells of a sound one; None removes a column."""
        rows = [row if "api_name" in row else KERNEL_ROW | row for row in rows]
        rows = [{"testcase_name": "t"} | row for row in rows]
        columns = dict.fromkeys(name for row in rows for name in row if row[name] is not None)
        text = io.StringIO()
        writer = csv.DictWriter(text, list(columns), extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    def rows(self, *rows, **options):
        return self.text(self.table(*rows), **options)

    def case(self, **cells):
        (item,) = self.rows(cells)
        assert isinstance(item, Case), item.findings[0].message
        return item

    def failure(self, **cells):
        """The status and the message, less the place, of a row that yields no case."""
        (item,) = self.rows(cells)
        assert isinstance(item, Result)
        place = f"{self.folder / 'cases.csv'}:2: "
        assert item.findings[0].message.startswith(place + "column ")
        assert (item.file, item.line) == (str(self.folder / "cases.csv"), 2)
        return f"{item.status}: {item.findings[0].message.removeprefix(place)}"


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)


@pytest.fixture(scope="module")
def shared_read(tmp_path_factory):
    """For Hypothesis, which runs a test many times on one fixture."""
    return Reader(tmp_path_factory.mktemp("cases"))
