"""Second implementations, for contracts that PyTorch lacks as one function on the CPU.

Each takes the contract's inputs as float64 tensors, and its attributes as keywords. It is written
another way than the declaration, from PyTorch's other functions or from autograd. Every module here
lists its own in `COMPOSED`, by the contract's name.
"""

import importlib
import pkgutil

COMPOSED = {
    name: function
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for name, function in importlib.import_module(module.name).COMPOSED.items()
}
