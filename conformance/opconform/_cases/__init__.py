"""Case files: TTK's dialects and the matrix shorthand, described in docs/cases.md.

A file becomes records (`files`, `delimited`), a record becomes rows (`columns`, `matrix`), and a
dialect (`kernel`, `aclnn`) turns a row's cells (`cells`, `entries`) into a case (`draft`).
"""

from opconform._cases.outline import Outline
from opconform._cases.reader import read_cases
from opconform._cases.writer import format_case

__all__ = ["Outline", "format_case", "read_cases"]
