"""Every module here that has `PLANTED` is found by itself."""

import importlib
import pkgutil

BY_MODULE = {
    found.name: getattr(importlib.import_module(f"{__name__}.{found.name}"), "PLANTED", ())
    for found in pkgutil.iter_modules(__path__)
}
PLANTED = [each for listed in BY_MODULE.values() for each in listed]
