"""Finds case files, and opens each as one or more tables."""

import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from opconform._casefiles import limits
from opconform._casefiles.row import Problem, shown
from opconform._casefiles.tables.delimited import Record, records

_TEXT = (".csv", ".tsv", ".txt")
SUFFIXES = (*_TEXT, ".xlsx", ".xlsm", ".zip", ".xls", ".ods")
_WORKBOOK = "xl/workbook.xml"


class NotACaseFile(Problem):
    """The file holds no cases: harmless in a folder, and an error if the user named it."""


class Table(NamedTuple):
    """One table of a file.

    `records` starts with the header, or is empty. `part` names a sheet or a member.
    """

    records: Iterator[Record]
    part: str = ""


def within(folder: Path) -> Iterator[Path]:
    """The files that may hold cases, sorted, without hidden ones and spreadsheets' lock files."""
    found, unreadable = [], list[OSError]()
    entered = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable.append, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:  # links may lead in a circle
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    files = [path for path in found if path.suffix.lower() in SUFFIXES and not path.is_fifo()]
    return iter(sorted(files + [Path(error.filename) for error in unreadable]))


def tables(path: Path) -> Iterator[Table]:
    """The tables in a file. Its kind is told by its contents, since a suffix is often wrong."""
    with path.open("rb") as file:
        stream = file if path.is_file() else io.BytesIO(file.read(limits.FILE_BYTES + 1))
        if stream.seek(0, os.SEEK_END) > limits.FILE_BYTES:
            raise Problem(f"the file is larger than {limits.FILE_BYTES >> 20} MiB")
        stream.seek(0)
        magic = stream.read(4)
        stream.seek(0)
        if magic == b"\xd0\xcf\x11\xe0":
            raise NotACaseFile("an .xls or encrypted workbook cannot be read; save it as .xlsx")
        if magic == b"PK\x03\x04":
            yield from _guarded(_archive(stream))
        else:
            yield Table(records(stream))


def _guarded(items: Iterator[Any]) -> Iterator[Any]:
    """Turn the errors of a damaged file into a `Problem`.

    zipfile, the XML parser and openpyxl raise almost any exception for one.
    """
    try:
        yield from items
    except Problem:
        raise
    except Exception as error:
        raise Problem(f"the file is damaged or encrypted: {shown(str(error))}") from None


def _archive(stream: IO[bytes]) -> Iterator[Table]:
    with zipfile.ZipFile(stream) as archive:
        # zipfile reads no more than the stated sizes, so they can be trusted.
        members = archive.infolist()
        if len(members) > limits.ARCHIVE_MEMBERS:
            raise Problem(f"the archive has more than {limits.ARCHIVE_MEMBERS:,} members")
        if sum(member.file_size for member in members) > limits.FILE_BYTES:
            raise Problem(f"the file unpacks to more than {limits.FILE_BYTES >> 20} MiB")
        names = sorted(archive.namelist())
        if "[Content_Types].xml" in names:
            description = archive.read(_WORKBOOK) if _WORKBOOK in names else b""
            yield from _workbook(stream, description)
            return
        if "content.xml" in names:
            raise NotACaseFile("an .ods workbook cannot be read; save it as .xlsx")
        for name in names:
            if name.lower().endswith(_TEXT) and not Path(name).name.startswith("."):
                with archive.open(name) as member:
                    yield Table(_guarded(records(member)), f"member {shown(name)}")


def _workbook(stream: IO[bytes], description: bytes) -> Iterator[Table]:
    from opconform._casefiles.tables.workbook import sheets  # openpyxl is slow to import

    for name, sheet in sheets(stream, description):
        yield Table(_guarded(sheet), name)
