"""The former home of `Budget`."""

from opconform._model.profile.failures import Budget

__all__ = ["Budget"]
