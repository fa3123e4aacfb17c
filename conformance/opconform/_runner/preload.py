"""Imported once by the fork server, so that a worker which replaces a dead one starts at once."""

import opref
from opconform._runner import worker

__all__ = ["worker"]

opref.operators()
