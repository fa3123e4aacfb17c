"""What a case file may ask of the reader. docs/reference/case-files.md states the same figures."""

CELL_CHARS = 100_000
ROW_CHARS = 1_000_000
ROW_LINES = 200  # that may continue a row
DEPTH = 16  # of brackets and operators in a cell
INTEGER_BITS = 1024
ITEMS = 100_000  # in a cell, once repetitions are written out
TENSORS = 4096  # in one column of a row
CONST_ELEMENTS = 4096  # of an input whose values the shape rule reads
CASES_PER_ROW = 10_000
CASES_PER_FILE = 1_000_000
FILE_BYTES = 256 << 20  # and of an archive or a workbook, unpacked
ARCHIVE_MEMBERS = 10_000
TITLE_ROWS = 50  # above the header
