"""Names a declaration that a function makes for each of several operators."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def named(name: str, doc: str) -> Callable[[Function], Function]:
    def rename(function: Function) -> Function:
        function.__name__, function.__doc__ = name, doc
        return function

    return rename
