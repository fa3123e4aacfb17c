"""Backends whose library checks and converts a call on the host before any kernel sees it."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from opconform._backends.base import Backend, Rejected
from opconform._mappings.aclnn_host import Reading
from opconform._model.case import Case


class Refuser(NamedTuple):
    """The function that refused a call, as `Case.api` would name it."""

    function: str
    blames_dtype: bool  # in so many words


class HasHostCode(Backend):
    @abstractmethod
    def scalar_readings(self, case: Case) -> Mapping[str, Reading]:
        """The inputs and attributes that may reach the kernel changed. Either result passes."""

    @abstractmethod
    def refuser(self, refusal: Rejected) -> Refuser | None:
        """None unless this is how the library would answer a dtype that it lacks."""
