"""Case files: TTK's dialects and the matrix shorthand, described in docs/reference/case-files.md.

A file becomes records (`tables`), the text of a record becomes values (`cells`), and a dialect
turns those into a case (`dialects`).
"""

from opconform._casefiles.dialects.outline import Outline
from opconform._casefiles.reader import read_cases
from opconform._casefiles.writer import format_case

__all__ = ["Outline", "format_case", "read_cases"]
