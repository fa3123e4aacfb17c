"""What a model comes to, as plain data."""

from dataclasses import dataclass, field
from enum import Enum, auto

from opconform._model.case import Case


class Obstacle(Enum):
    """Why a node is no case."""

    NO_WORK = auto()
    NO_CONTRACT = auto()
    NO_SHAPE = auto()


@dataclass
class NodeGroup:
    """Nodes of one operator that make the same case, or that make none for the same reason."""

    operator: str
    outcome: Case | tuple[Obstacle, str]
    names: list[str] = field(default_factory=list)


@dataclass
class ModelContents:
    """`dimensions` has the names of the symbolic ones. `fault` says why the file is no model."""

    groups: list[NodeGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    dimensions: list[str] = field(default_factory=list)
    fault: str = ""
