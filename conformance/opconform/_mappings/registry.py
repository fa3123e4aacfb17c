"""Collects the records, checks them against the contracts, and adds the assumed ones."""

import functools
import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping

import opref
from opconform._mappings import functions
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.records import RecordError
from opconform._mappings.spellings import Spellings, Vendor
from opconform._model.errors import hint
from opref import Operator


class Registry:
    """Complete records for `operators`, in the order in which they were written.

    Attributes:
        aclnn: With the aclnnInplace functions, which are `only_if_named`.
    """

    def __init__(self, written: Iterable[Spellings], operators: Mapping[str, Operator]) -> None:
        self.operators = operators
        self.spellings: dict[str, Spellings] = {}
        for each in written:
            if each.op not in operators:
                raise RecordError(f"{each.op} is no operator{hint(each.op, operators)}")
            if self.spellings.setdefault(each.op, each) is not each:
                raise RecordError(f"the spellings of {each.op} are in two places")
        aclnn = list(self._records())
        self.aclnn = (*aclnn, *filter(None, (function.in_place() for function in aclnn)))

    def _records(self) -> Iterator[AclnnFunction]:
        settled, names = set(), set()
        for each in self.spellings.values():
            if Vendor.ACLNN in each.not_in or each.functions:
                settled.add(each.op)
            for function in each.functions:
                names.add(function.name)
                yield _completed(function, self.operators[each.op])
        for op in self.operators.values():
            assumed = None if op.name in settled else AclnnFunction.assumed_for(op)
            if assumed and assumed.name not in names:
                yield _completed(assumed, op)


@functools.cache
def registry() -> Registry:
    """For the bundled operators. Nothing is assumed of a plug-in's: its name may mean anything."""
    modules = pkgutil.iter_modules(functions.__path__, f"{functions.__name__}.")
    written = [each for _, name, _ in modules for each in importlib.import_module(name).SPELLINGS]
    return Registry(written, opref.operators())


def aclnn_functions() -> tuple[AclnnFunction, ...]:
    """Every aclnn record. A function that runs several contracts has one for each."""
    return registry().aclnn


def _completed(function: AclnnFunction, op: Operator) -> AclnnFunction:
    complete = function.completed(op)
    if fault := next(complete.faults(op), None):
        raise RecordError(f"the record of {function.name} for {op.name} {fault}")
    return complete
