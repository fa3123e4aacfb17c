"""Case files: TTK's dialects and the matrix shorthand, described in docs/cases.md.

A file becomes records (`files`, `delimited`), a record becomes rows (`columns`, `matrix`), and a
dialect (`kernel`, `aclnn`) turns a row's cells (`cells`, `entries`) into a case (`draft`).
"""

from opconform._cases.reader import read_cases

__all__ = ["read_cases"]
