"""Score archives: the scores of a trial list, and matrices of every model against every test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scubm_cli.io.archive import Archive, ArchiveWriter, MergeRule, is_hdf5
from scubm_cli.io.trials import Trials, read_score_list
from scubm_cli.speakers.score_norm import ScoreMatrix, SegmentMetadata


@dataclass(frozen=True, eq=False)
class Scores:
    """The (trial_count,) `values` of `trials`, with the metadata of their `models` and `tests`.

    `system` is a digest of the settings that produced the scores, or None for a text file.
    """

    trials: Trials
    values: np.ndarray
    models: SegmentMetadata
    tests: SegmentMetadata
    system: str | None

    @property
    def has_evidence(self) -> np.ndarray:
        """A (trial_count,) mask that is false where the model or the test has no speech. Such a trial scores 0."""
        model_has_speech = self.models.frames > 0
        test_has_speech = self.tests.frames > 0
        return model_has_speech[self.trials.model_index] & test_has_speech[self.trials.test_index]


def build_segment_metadata(
    speakers: Sequence[str], genders: Sequence[str], frames: np.ndarray, backgrounds: np.ndarray | None = None
) -> SegmentMetadata:
    """Return the metadata of models or tests. Each parameter has one element for each of them.

    `frames` has frame counts. `backgrounds` has indices into the UBM set, which are 0 by default.
    """
    if backgrounds is None:
        backgrounds = np.zeros(len(frames), np.int32)
    return SegmentMetadata(np.array(speakers, str), np.array(genders, str), frames, backgrounds)


def add_segment_metadata(
    writer: ArchiveWriter, rule: MergeRule, prefix: str, names: Sequence[str], metadata: SegmentMetadata
) -> None:
    """Write the `names` and `metadata` of the models or tests, with the merge `rule`. `prefix` is "model" or "test"."""
    datasets: dict[str, np.ndarray | Sequence[str]] = {
        f"{prefix}s": names,
        f"{prefix}_frames": metadata.frames,
        f"{prefix}_speakers": metadata.speakers.tolist(),
        f"{prefix}_genders": metadata.genders.tolist(),
    }
    if prefix == "model":
        datasets["model_backgrounds"] = metadata.backgrounds
    writer.add(rule, **datasets)


def _read_segment_metadata(archive: Archive, prefix: str) -> SegmentMetadata:
    return build_segment_metadata(
        archive.read_strings(f"{prefix}_speakers"),
        archive.read_strings(f"{prefix}_genders"),
        archive.read(f"{prefix}_frames"),
        archive.read("model_backgrounds") if prefix == "model" else None,
    )


def _build_default_metadata(names: Sequence[str]) -> SegmentMetadata:
    """Return metadata for a text file, which has none: each name is a speaker of unknown gender, with speech."""
    return build_segment_metadata(names, [""] * len(names), np.ones(len(names), np.int64))


def add_scores(writer: ArchiveWriter, template: Scores, values: np.ndarray) -> None:
    """Write the (trial_count,) `values` with the trials and metadata of `template`. A trial with no speech gets 0."""
    trials = template.trials
    add_segment_metadata(writer, "same", "model", trials.models, template.models)
    add_segment_metadata(writer, "same", "test", trials.tests, template.tests)
    writer.add(model_index=trials.model_index, test_index=trials.test_index)
    writer.add(scores=np.where(template.has_evidence, values, 0.0))


def open_scores(path: Path, columns: str | None = None) -> Scores:
    """Return the scores at `path`, which is a scores archive or a score list.

    `columns` gives the roles of a list's columns, as in `read_score_list`. Its labels are in `trials.labels`.
    """
    if is_hdf5(path) or path.suffix == ".h5":
        return read_scores(Archive(path, "scores"))
    trials = read_score_list(path, columns)
    return Scores(
        trials=replace(trials, values=None),
        values=np.asarray(trials.values),
        models=_build_default_metadata(trials.models),
        tests=_build_default_metadata(trials.tests),
        system=None,
    )


def read_scores(archive: Archive) -> Scores:
    """Return the content of `archive`, whose kind is `scores`."""
    trials = Trials(
        archive.read_strings("models"),
        archive.read_strings("tests"),
        archive.read("model_index"),
        archive.read("test_index"),
    )
    return Scores(
        trials=trials,
        values=archive.read("scores"),
        models=_read_segment_metadata(archive, "model"),
        tests=_read_segment_metadata(archive, "test"),
        system=archive.meta["system"],
    )


def read_matrix(archive: Archive) -> ScoreMatrix:
    """Return the content of `archive`, whose kind is `score-matrix`, with (model_count, test_count) scores."""
    models = _read_segment_metadata(archive, "model")
    tests = _read_segment_metadata(archive, "test")
    return ScoreMatrix(archive.read("scores").T, models, tests)
