"""A set of enrolled speakers. A speaker's model depends on no other speaker, so sets are joined and split by row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.archive import Archive, Provenance
from scubm_cli.io.archive.records import read_record
from scubm_cli.io.records import write_record
from scubm_cli.system.node import ModelTable, concatenate_tables

ATYPICAL_CHANNEL_WARNING = "has an atypical channel, so its speaker's ratios are less reliable."


@dataclass(frozen=True, eq=False)
class EnrolledSpeaker:
    """A speaker's `name`, `speech_seconds`, the paths and `fingerprints` of their `recordings`, and any `warnings`."""

    name: str
    speech_seconds: float
    recordings: list[str]
    fingerprints: np.ndarray
    warnings: list[str]

    @property
    def has_atypical_channel(self) -> bool:
        """Whether a recording passed only the lenient audio check of `enroll`."""
        return any(warning.endswith(ATYPICAL_CHANNEL_WARNING) for warning in self.warnings)


@dataclass(frozen=True, eq=False)
class SpeakerSet:
    """`speakers` and their `models`, which only the system with the id `system_id` can score."""

    system_id: str
    speakers: list[EnrolledSpeaker]
    models: ModelTable

    @property
    def names(self) -> list[str]:
        return [speaker.name for speaker in self.speakers]

    def check_system(self, system_id: str) -> None:
        """Raise InputError unless the speakers were enrolled with the system that has `system_id`."""
        if self.system_id != system_id:
            raise InputError(
                f"The speakers were enrolled with another system: its id is {self.system_id}, expected {system_id}. "
                "Use that system, or enroll them again into a new file."
            )

    def remove_speakers(self, names: Iterable[str]) -> SpeakerSet:
        """Return this set without the speakers `names`, all of whom must be in it."""
        removed_names = set(names)
        if missing := sorted(removed_names.difference(self.names)):
            raise InputError(
                f"Cannot remove {format_count(len(missing), 'speaker')} that the set lacks: {format_examples(missing)}."
            )
        if not removed_names:
            return self
        rows = [row for row, name in enumerate(self.names) if name not in removed_names]
        return SpeakerSet(self.system_id, [self.speakers[row] for row in rows], self.models.select_rows(rows))

    def add_speakers(self, other: SpeakerSet) -> SpeakerSet:
        """Return this set with the speakers of `other`, who replace those of the same name."""
        self.check_system(other.system_id)
        return join_sets([self.remove_speakers(set(self.names) & set(other.names)), other])

    def save(self, path: str | PathLike[str]) -> None:
        """Write the set as a `speakers` archive."""
        provenance = Provenance("enroll", {"system": self.system_id})
        write_record(Path(path), "speakers", provenance, self, {}, speakers=self.names)


def join_sets(sets: Sequence[SpeakerSet]) -> SpeakerSet:
    """Return the speakers of one or more `sets`, which have the same system and distinct names."""
    speakers = [speaker for speaker_set in sets for speaker in speaker_set.speakers]
    return SpeakerSet(sets[0].system_id, speakers, concatenate_tables([speaker_set.models for speaker_set in sets]))


def read_speakers(path: Path) -> SpeakerSet:
    """Return the set that `SpeakerSet.save` wrote."""
    return read_record(Archive(path, "speakers"), SpeakerSet)
