"""The interface of a system's nodes, and the walk over a score archive's provenance that builds them.

To add a node type, subclass `Node` as a frozen dataclass and import its module in `verification`. Its `command`
selects it in the walk, and its fields are what the system file stores.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.io.archive import Archive
from scubm_cli.io.experiment import open_input
from scubm_cli.system.cohort_match import CohortMatch
from scubm_cli.system.recording import Side, Speech

type TestScorer = Callable[[Speech], np.ndarray]  # Maps a test to its score against each model, (models,).


@dataclass(frozen=True, eq=False)
class ModelTable:
    """Speaker models under one node: `arrays` with a row for each speaker, and a table for each child node."""

    arrays: dict[str, np.ndarray]
    children: list[ModelTable] = field(default_factory=list)

    def select_rows(self, rows: Sequence[int]) -> ModelTable:
        """Return the models at `rows`."""
        arrays = {name: array[np.asarray(rows, np.intp)] for name, array in self.arrays.items()}
        return ModelTable(arrays, [child.select_rows(rows) for child in self.children])


def concatenate_tables(tables: Sequence[ModelTable]) -> ModelTable:
    """Return the rows of one or more `tables` of the same node, in order."""
    arrays = {name: np.concatenate([table.arrays[name] for table in tables]) for name in tables[0].arrays}
    child_groups = zip(*(table.children for table in tables), strict=True)
    return ModelTable(arrays, list(map(concatenate_tables, child_groups)))


@dataclass(frozen=True, eq=False)
class Node(ABC):
    """One stage from audio to a score. `command` is the step whose score archives it reproduces."""

    command: ClassVar[str]

    @classmethod
    @abstractmethod
    def load_node(cls, scores: Archive, walk: ProvenanceWalk) -> Node:
        """Return the node that reproduces `scores`, which `command` wrote."""

    @abstractmethod
    def enrol_speaker(self, speech: Speech) -> ModelTable:
        """Return a table with one row: the model of `speech`."""

    @abstractmethod
    def create_scorer(self, models: ModelTable) -> TestScorer:
        """Load `models` for scoring."""

    def list_children(self) -> Sequence[Node]:
        """Return the nodes whose scores this one takes."""
        return ()

    def iter_front_ends(self, side: Side) -> Iterator[FrontEnd]:
        """Yield the front ends that audio on `side` goes through."""
        for child in self.list_children():
            yield from child.iter_front_ends(side)

    def iter_cohort_matches(self, speech: Speech) -> Iterator[CohortMatch]:
        """Yield the similarity of `speech` to the speakers of each cohort that normalises its side."""
        for child in self.list_children():
            yield from child.iter_cohort_matches(speech)


def require_input(archive: Archive, role: str) -> Archive:
    """Return the archive that is the input `role` of `archive`."""
    if input_archive := open_input(archive, role):
        return input_archive
    raise InputError(
        f"{archive.path} was computed from {archive.get_input_path(role)}, which scubm did not score from audio. "
        "Choose a system that is made only of scubm's steps."
    )


@dataclass(frozen=True)
class ProvenanceWalk:
    """The state of one walk.

    Attributes:
        front_ends: The settings of each features archive, by id. The archives themselves may have been deleted.
        cohort_matches: For each side, the similarity of the experiment's own speech to each cohort. Nodes append it.
    """

    front_ends: Mapping[str, FrontEnd]
    cohort_matches: dict[Side, list[CohortMatch]] = field(default_factory=lambda: {"enroll": [], "test": []})

    def load_node(self, scores: Archive) -> Node:
        """Return the tree of nodes that reproduces `scores`."""
        node_types = {node_type.command: node_type for node_type in Node.__subclasses__()}
        if scores.origin.command not in node_types:
            raise InputError(
                f"{scores.path} comes from {scores.origin.command}, which cannot be repeated on new audio. "
                f"Choose a system whose scores come from {', '.join(sorted(node_types))}."
            )
        return node_types[scores.origin.command].load_node(scores, self)

    def load_inputs(self, scores: Archive) -> list[Node]:
        """Return a node for each of the score files that `scores` combines."""
        roles = [role for role in scores.origin.inputs if role.startswith("scores.")]
        return [self.load_node(require_input(scores, role)) for role in roles]

    def get_front_end(self, archive: Archive, role: str = "feats") -> FrontEnd:
        """Return the front end of the features that are the input `role` of `archive`."""
        if front_end := self.front_ends.get(archive.origin.inputs[role]["id"]):
            return front_end
        raise InputError(
            f"{require_input(archive, role).path} cannot be computed for new audio: it was imported, or warped "
            "speaker by speaker. Choose a system whose features come from extract-feats with no --warps."
        )
