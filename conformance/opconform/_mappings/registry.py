"""Collects the records, checks them against the contracts, and adds the assumed ones."""

import functools
import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import opref
from opconform._mappings import functions
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.mxnet import MXNetOperator
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.records import ForeignFunction, RecordError
from opconform._mappings.spellings import Spellings, Vendor
from opconform._model.errors import hint
from opref import Operator

Record = TypeVar("Record", bound=ForeignFunction)


class Registry:
    """Complete records for `operators`: the written ones in their order, then the assumed ones.

    Each library's are completed and checked when they are first asked for.
    """

    def __init__(self, written: Iterable[Spellings], operators: Mapping[str, Operator]) -> None:
        self.operators = operators
        self.spellings: dict[str, Spellings] = {}
        self._others: Sequence[ForeignFunction] = ()
        for each in written:
            if self.spellings.setdefault(each.op, each) is not each:
                raise RecordError(f"the spellings of {each.op} are in two places")

    @functools.cached_property
    def aclnn(self) -> Sequence[AclnnFunction]:
        """With the aclnnInplace functions, which are `only_if_named`."""
        records = self._records(AclnnFunction, Vendor.ACLNN)
        return (*records, *filter(None, (record.in_place() for record in records)))

    @functools.cached_property
    def pytorch(self) -> Sequence[TorchFunction]:
        return self._records(TorchFunction, Vendor.PYTORCH)

    @functools.cached_property
    def mxnet(self) -> Sequence[MXNetOperator]:
        return self._records(MXNetOperator, Vendor.MXNET)

    def of_one(self, op: str) -> "Registry":
        """With the records of this operator alone, for which no other is imported."""
        own = Registry(filter(None, [self.spellings.get(op)]), {op: self.operators[op]})
        own._others = [record for each in self.spellings.values() for record in each.functions]
        return own

    def _records(self, kind: type[Record], vendor: Vendor) -> Sequence[Record]:
        for name in self.spellings.keys() - self.operators.keys():
            advice = hint(name, self.operators)
            raise RecordError(f"there are spellings of {name}, which is no operator{advice}")
        written = [
            _completed(record, self.operators[each.op])
            for each in self.spellings.values()
            for record in each.functions
            if isinstance(record, kind)
        ]
        return (*written, *self._assumed(kind, vendor, written))

    def _assumed(
        self, kind: type[Record], vendor: Vendor, written: Sequence[Record]
    ) -> Iterator[Record]:
        settled = {record.op for record in written}
        settled.update(each.op for each in self.spellings.values() if vendor in each.not_in)
        # A function that is known to run another contract is not assumed to run this one too.
        known: Sequence[ForeignFunction] = [*written, *self._others]
        taken = {name for record in known for name in record.names}
        for name, op in self.operators.items():
            record = None if name in settled else kind.assumed_for(op)
            if record and record.name not in taken:
                yield _completed(record, op)


@functools.cache
def registry() -> Registry:
    """For the bundled operators. Nothing is assumed of a plug-in's: its name may mean anything."""
    modules = pkgutil.iter_modules(functions.__path__, f"{functions.__name__}.")
    written = [each for _, name, _ in modules for each in importlib.import_module(name).SPELLINGS]
    return Registry(written, opref.operators())


def aclnn_functions() -> Sequence[AclnnFunction]:
    """Every aclnn record. A function that runs several contracts has one for each."""
    return registry().aclnn


def _completed(record: Record, op: Operator) -> Record:
    complete = record.completed(op)
    if fault := next(complete.faults(op), None):
        raise RecordError(f"the record of {record.name} for {op.name} {fault}")
    return complete
