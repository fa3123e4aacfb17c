"""The report files: a module for each format, with `render(runs) -> bytes`."""
