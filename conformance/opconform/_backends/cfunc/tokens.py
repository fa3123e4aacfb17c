"""Splits a bindings file into words that know their place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from opconform._model.errors import UsageError

END = "end"  # of a line, outside any brackets

_TOKEN = re.compile(
    r"""(?P<skip>[^\S\n]+ | (?:\#|//)[^\n]* | /\*.*?\*/ | \\\n)
      | (?P<library>library\b[^\S\n]*[=:]?[^\S\n]*(?:"[^"\n]*" | '[^'\n]*' | [^\s#]*))
      | (?P<end>\n(?!\s*where\b)) | (?P<break>\n)
      | (?P<number>(?:0[xX][\da-fA-F]+ | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFuUlL]*)
      | (?P<name>[A-Za-z_][A-Za-z_0-9]*)
      | (?P<text>"[^"\n]*" | '[^'\n]*')
      | (?P<sign>-> | [<>=!]= | && | [-+*/%<>=:;,()\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]"}
_MOST_NESTING = 20
_MOST_IN_A_LINE = 800  # so that no expression is too deep to be walked


@dataclass(frozen=True)
class CToken:
    """`kind` is the name of a group of `_TOKEN`, and `place` reads FILE:LINE:COLUMN."""

    kind: str
    text: str
    place: str

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self.place}: {cause}")

    def __str__(self) -> str:
        return "the end of the line" if self.kind == END else repr(self.text[:60])


class CLine:
    """The tokens of one binding, which are taken from the front. The last is an `END`."""

    def __init__(self, tokens: list[CToken]) -> None:
        self._tokens, self._at = tokens, 0

    def peek(self, ahead: int = 0) -> CToken:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def take(self) -> CToken:
        token = self.peek()
        self._at += 1
        return token

    def skip(self, *texts: str) -> CToken | None:
        return self.take() if self.peek().text in texts else None

    def expect(self, text: str, wanted: str = "") -> CToken:
        if self.peek().text != text:
            raise self.unexpected(wanted or repr(text))
        return self.take()

    def name(self, wanted: str) -> CToken:
        if self.peek().kind != "name":
            raise self.unexpected(wanted)
        return self.take()

    def unexpected(self, wanted: str) -> UsageError:
        return self.peek().error(f"expected {wanted}, not {self.peek()}")


def lines_of(text: str, file: str) -> Iterator[CLine]:
    """A binding goes on past the end of a line inside brackets, and before a `where`."""
    found: list[CToken] = []
    opened: list[CToken] = []
    for token in _tokens(f"{text}\n", file):
        if token.text in _CLOSERS:
            opened.append(token)
        elif token.text in _CLOSERS.values():
            if not opened:
                raise token.error(f"{token} closes nothing")
            if (due := _CLOSERS[opened.pop().text]) != token.text:
                raise token.error(f"expected {due!r}, not {token}")
        if len(opened) > _MOST_NESTING or len(found) > _MOST_IN_A_LINE:
            raise (opened or found)[0].error("the binding that goes on from here is too long")
        if token.kind != END:
            found.append(token)
        elif found and not opened:
            yield CLine([*found, token])
            found = []
    if opened:
        raise opened[0].error(f"this {opened[0]} is never closed")


def _tokens(text: str, file: str) -> Iterator[CToken]:
    at, line, line_start = 0, 1, 0
    while at < len(text):
        place = f"{file}:{line}:{at - line_start + 1}"
        if not (match := _TOKEN.match(text, at)):
            raise UsageError(f"{place}: {_strange(text[at])}")
        if match.lastgroup not in ("skip", "break"):
            yield CToken(str(match.lastgroup), match[0], place)
        if breaks := match[0].count("\n"):
            line, line_start = line + breaks, at + match[0].rindex("\n") + 1
        at = match.end()


def _strange(character: str) -> str:
    if character in "\0\ufffd":
        return "this is not UTF-8 text; save the file as that"
    if character in "\"'":
        return "this quote is never closed"
    if character in "\u2018\u2019\u201c\u201d":
        return f'write a straight quote, ", for {character}'
    if character in "{}":
        return "a binding is a function's prototype, without a body or a block around it"
    return f"{character!r} has no meaning in a binding"
