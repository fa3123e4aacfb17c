"""Gives way, in `sys.modules`, to the module that is generated from the bundled library."""

import sys

from opnative._api.library import bundled

sys.modules[__name__] = getattr(bundled(), __name__.removeprefix("opnative."))
