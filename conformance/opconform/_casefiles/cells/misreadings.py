"""Refuses cells that Python would read as something other than what their author meant.

Each check sees a cell's text with its quoted strings taken out, as `unquoted` gives it.
"""

import re

from opconform._casefiles.row import Problem, shown

# An escaped quote opens nothing, or an unclosed string of them would take quadratic time.
QUOTED = r"""(?<!\\)(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_QUOTED = re.compile(QUOTED, re.DOTALL)
# #REF!, #NAME? and their translations, those without a mark, and LibreOffice's Err:502.
_ERROR_VALUE = re.compile(r"#[¡¿]?[A-Z][A-Z/0_]{1,15}[!?]|#N/[AD]\b|#NV\b|^#{3,}$|^Err:\d{3}$")
_YEAR = r"(?:19|20)\d\d"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_TIME = r"\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
_DATE = re.compile(
    rf"(?:{_YEAR}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:{_YEAR}|\d\d))(?:[ T]{_TIME})?|{_TIME}"
    rf"|\d\d?[-. ]+{_MONTH}(?:[-. ]+\d+)?|{_MONTH}[-. ]+\d+|(?:\d+年)?\d+月(?:\d+日)?",
    re.IGNORECASE,
)
_ZERO_AFTER_COMMA = re.compile(r"(?<![\d.])\d++,0\d++(?![.j])")
_PRODUCT = r"\d++(?: *+\* *+\d++)++"
# Bare or alone in its brackets, where it stands for a whole shape and not for one size.
_PRODUCT_AS_SHAPE = re.compile(
    rf"^(?:{_PRODUCT}(?: *+, *+|$))++$|(?:^|[(\[,]) *+\( *+{_PRODUCT} *+\) *+(?:$|[,)\]])"
    rf"|[)\]] *+, *+{_PRODUCT} *+(?:$|[,)\]])|(?:^|[(\[,]) *+{_PRODUCT} *+, *+[(\[][^()\[\]]*,"
)
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?+"
_DIFFERENCE = re.compile(rf"(?:^|[(\[]) *+({_NUMBER}) *+[-~] *+({_NUMBER}) *+(?:$|[)\]])")
_DECIMAL_COMMA = re.compile(
    r"^0,0*+[1-9]\d*+$|(?<![\d.])0,0*+[1-9]\d*+(?=[,;] *+0,\d++ *+(?:$|[)\]]))"
)


def unquoted(text: str) -> str:
    return _QUOTED.sub("''", text)


def as_date(text: str) -> str:
    return (
        f"{shown(text)} is a date or time, which a spreadsheet makes of text such as 1-2 or 3/4; "
        "format the cell as text and type it again"
    )


def check_not_replaced(text: str) -> None:
    """Refuse a cell whose text a spreadsheet has replaced with something else."""
    if text.startswith("="):
        raise Problem(f"{shown(text)} is a spreadsheet's formula; write its value")
    if error := _ERROR_VALUE.search(text):
        raise Problem(f"{error[0]} is a spreadsheet's error value; mend the formula that gave it")
    if _DATE.fullmatch(text):
        raise Problem(as_date(text))


def check_expression(text: str) -> None:
    check_not_replaced(text)
    if number := _ZERO_AFTER_COMMA.search(text):
        raise Problem(
            f"{shown(number[0])} has a decimal comma or a thousands separator; write numbers as "
            "0.001 and 1024, since a comma separates items"
        )


def check_shapes(text: str) -> None:
    if found := _PRODUCT_AS_SHAPE.search(text):
        product = re.findall(_PRODUCT, found[0])[0][:40]
        sizes = product.replace(" ", "").replace("*", ",")
        raise Problem(
            f"{product} could be one size or a shape; write ({sizes}) for the shape, or "
            f"({product},) for one axis of that length"
        )
    if re.fullmatch(r"\d{1,3}\.\d{3}", text):
        raise Problem(f"{shown(text)} has a thousands separator, or a point in place of a comma")


def check_ranges(text: str) -> None:
    if found := _DIFFERENCE.search(text):
        low, high = (number[:40] for number in found.groups())
        raise Problem(f"a range needs a comma: write ({low},{high}), since a dash subtracts")


def check_tolerance_pairs(text: str) -> None:
    if found := _DECIMAL_COMMA.search(text):
        raise Problem(
            f"{shown(found[0])} has a decimal comma, and would be read as (rtol, ptol); "
            f"write {found[0][:40].replace(',', '.')}"
        )
