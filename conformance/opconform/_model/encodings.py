"""Tells the encoding of a text file from its byte order mark."""

import codecs

# UTF-32's little-endian mark starts with that of UTF-16, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def marked_encoding(start: bytes) -> str | None:
    """The codec for a file that starts with these bytes, or None if they hold no mark."""
    return next((name for mark, name in _MARKS if start.startswith(mark)), None)
