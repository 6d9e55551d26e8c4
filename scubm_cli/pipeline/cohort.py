"""Selection of the impostor utterances that score normalisation uses."""

from dataclasses import dataclass

import numpy as np

from scubm_cli.errors import format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features, add_utterances
from scubm_cli.pipeline.context import StepContext


@dataclass(frozen=True, kw_only=True)
class CohortConfig:
    """The settings of `select-cohort`: at most `size` utterances, each truncated to `max_frames`."""

    size: int
    max_frames: int
    seed: int


def select_cohort(config: CohortConfig, feature_archive: Archive, context: StepContext) -> str:
    """Write a sample of the original utterances with speech, taken from the speakers in round-robin order."""
    features = Features(feature_archive)
    rng = np.random.default_rng(config.seed)
    ranked_rows = []
    for speaker_rows in features.by_speaker.values():
        usable_rows = [row for row in speaker_rows if features.lengths[row] and not features.copies[row]]
        # The random fraction shuffles the speakers within each round.
        ranked_rows += [(rank + rng.random(), row) for rank, row in enumerate(rng.permutation(usable_rows).tolist())]
    rows = sorted(row for _, row in sorted(ranked_rows)[: config.size])
    speakers = [features.speakers[row] for row in rows]
    with context.create_archive(feature_archive.meta) as writer:
        add_utterances(
            writer,
            [features.ids[row] for row in rows],
            speakers,
            [features.genders[row] for row in rows],
            np.minimum(features.lengths[rows], config.max_frames),
            [0] * len(rows),
        )
        writer.add(frames=np.empty((0, features.dim), np.float32))
        for row in rows:
            writer.add(frames=features.read_frames(row)[: config.max_frames])
    return f"{format_count(len(rows), 'utterance')} of {format_count(len(set(speakers)), 'speaker')}"
