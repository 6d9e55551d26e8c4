"""What every step receives besides its config and inputs."""

import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.io.archive import Archive, ArchiveWriter, Provenance, create_archive
from scubm_cli.io.shards import compute_shard_slice

log = logging.getLogger(__name__)

type Shard = tuple[int, int]  # Job K of N, counted from 1.
UNSHARDED: Shard = (1, 1)


@dataclass(frozen=True)
class StepContext:
    """One run of a step. A step function writes `output` and returns a summary for the log.

    Attributes:
        kind: The kind of archive to write.
        output: Its path.
        provenance: The command, options, inputs and shard that it records.
        threads: The number of threads to use.
        notes: Warnings that it records, for the report to repeat.
        start_time: When the run began, by `time.monotonic`.
    """

    kind: str
    output: Path
    provenance: Provenance
    threads: int = 1
    notes: list[str] = field(default_factory=list)
    start_time: float = field(default_factory=time.monotonic)

    @property
    def shard(self) -> Shard:
        return self.provenance.job

    @property
    def checkpoint_path(self) -> Path:
        """Where a long step saves its state, to resume after being killed."""
        return self.output.with_name(f".{self.output.name}.checkpoint")

    def is_up_to_date(self, path: Path, shard: Shard = UNSHARDED) -> bool:
        """Return whether `path` already holds what `shard` of this run would write."""
        try:
            actual = Archive(path, shard=True).close().origin
        except InputError:
            return False
        return actual.run_id == self.provenance.run_id and actual.job == shard

    def compute_shard_slice(self, costs: Sequence[float] | np.ndarray) -> slice:
        """Return this shard's items, given the relative `costs` of all items."""
        return compute_shard_slice(costs, self.shard)

    def add_note(self, text: str) -> None:
        """Log a warning and record it in the output. Call this before `create_archive`."""
        log.warning(text)
        self.notes.append(text)

    def create_archive(self, meta: dict[str, Any], path: Path | None = None) -> AbstractContextManager[ArchiveWriter]:
        """Return a writer of the archive at `path`, which defaults to `output`."""
        meta = {**meta, "notes": self.notes}
        return create_archive(path or self.output, self.kind, self.provenance, meta, self.start_time)
