"""Which contracts the bundled library implements."""

import opref
from opconform._backends import load_backend


def with_kernels():
    cpu = load_backend("cpu")
    return [op for op in opref.operators().values() if not cpu.lacks(op)]
