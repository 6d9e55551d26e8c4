"""What a system must know about its experiment's audio. The recipe records it, so features can then be deleted."""

from dataclasses import dataclass

import numpy as np

from scubm_cli.frontend.fingerprints import find_fingerprint
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.io.archive import Archive
from scubm_cli.io.experiment import collect_lineage
from scubm_cli.io.features import UtteranceTable
from scubm_cli.system.recording import Recording

_TRAINING_COMMANDS = {"train-ubm", "accumulate-ubm", "train-channel", "accumulate-channel", "select-cohort"}
_SPEECH_KINDS = {"features", "stats"}


@dataclass(frozen=True, eq=False)
class TrainingAudio:
    """The `fingerprints` of background recordings under `front_end`, with each one's entry of `speakers`."""

    front_end: FrontEnd
    speakers: list[str]
    fingerprints: np.ndarray


@dataclass(frozen=True, eq=False)
class AudioProfile:
    """The `front_ends` of the features archives that can be computed for new audio, by id, and the `training` audio."""

    front_ends: dict[str, FrontEnd]
    training: list[TrainingAudio]

    def find_background_speaker(self, recording: Recording) -> str | None:
        """Return the speaker under whom `recording` is in the `training` audio, or None."""
        for audio in self.training:
            if (index := find_fingerprint(audio.fingerprints, recording.compute_bands(audio.front_end))) is not None:
                return audio.speakers[index]
        return None


def _find_extractions(archive: Archive, archives_by_id: dict[str, Archive]) -> list[Archive]:
    """Return the outputs of `extract-feats` that `archive` took its speech from."""
    if archive.origin.command == "extract-feats":
        return [archive]
    inputs = (archives_by_id.get(source["id"]) for source in archive.origin.inputs.values())
    speech_inputs = [speech for speech in inputs if speech and speech.kind in _SPEECH_KINDS]
    return [features for speech in speech_inputs for features in _find_extractions(speech, archives_by_id)]


def _read_training_audio(features: Archive) -> TrainingAudio:
    table = UtteranceTable(features)
    rows = np.flatnonzero((table.lengths > 0) & (table.copies == 0))
    speakers = [table.speakers[row] for row in rows]
    return TrainingAudio(FrontEnd(**features.meta["front_end"]), speakers, features.read("fingerprints")[rows])


def build_profile(scores: Archive) -> AudioProfile:
    """Return the profile of the system that wrote `scores`, from those of its features archives that exist."""
    archives_by_id = {archive.id: archive for archive in collect_lineage([Archive(scores.path)])}
    front_ends = {}
    training_sets: dict[str, Archive] = {}  # By the id of the data directory.
    for archive in archives_by_id.values():
        if archive.origin.command == "extract-feats" and "warps" not in archive.origin.inputs:
            front_ends[archive.id] = FrontEnd(**archive.meta["front_end"])
        if archive.origin.command in _TRAINING_COMMANDS:
            for features in _find_extractions(archive, archives_by_id):
                training_sets.setdefault(features.origin.inputs["data_dir"]["id"], features)
    archives = (Archive(features.path) for features in training_sets.values())
    training = [_read_training_audio(features) for features in archives if "fingerprints" in features.merge_rules]
    return AudioProfile(front_ends, training)
