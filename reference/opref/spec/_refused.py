"""How a contract says that a call is invalid."""

from opref._released import STATUS_INVALID, STATUS_NULL


class Refused(ValueError):
    """A call that the contract forbids. `status` is the code that opconform.h has for that.

    A declaration may give another, for a library that answers with a code of its own.
    """

    def __init__(self, message: str, status: int = STATUS_INVALID) -> None:
        super().__init__(message)
        self.status = status


class MissingInput(Refused):
    """An input that the operator needs is absent."""

    def __init__(self, message: str) -> None:
        super().__init__(message, STATUS_NULL)
