"""The exceptions that opnative raises."""

from __future__ import annotations

ERR_NULL = 161001
ERR_INVALID = 161002
ERR_INTERNAL = 561000
ERR_NO_KERNEL = 561003


class NativeError(RuntimeError):
    """A library refused a call or failed in it.

    Attributes
    ----------
    status : int
        The library's status code, such as 161002 for an invalid argument. MXNet's is always -1.
    message : str
        The library's own words.
    """

    __module__ = "opnative"

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (status {self.status})"


class LoadError(OSError):
    """A file is not a library that opnative can use."""

    __module__ = "opnative"


class NotInstalledError(LoadError):
    """The package was installed without compiling its own library."""


# MXNet asserts in these two situations, and code written for it catches AssertionError.
class InputError(TypeError, AssertionError):
    """Something other than a tensor was given where one is needed."""


class StructureError(ValueError, AssertionError):
    """Nested tensors are not nested as they must be."""
