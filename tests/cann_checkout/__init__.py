"""Holds opconform against a checkout of CANN's operators. `nox -s cann` runs it."""
