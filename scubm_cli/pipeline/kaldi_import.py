"""Import of Kaldi's features and diagonal GMMs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scubm_cli import limits
from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.gmm.outliers import OutlierDetector, describe_outlier
from scubm_cli.io import kaldi
from scubm_cli.io.archive import Archive, compute_digest
from scubm_cli.io.features import add_utterances, get_feature_meta
from scubm_cli.io.models import add_ubm
from scubm_cli.io.text import check_id, compute_file_id, parse_gender, read_table
from scubm_cli.pipeline.context import StepContext

_MAX_MAGNITUDE = 1e9  # Squares of larger values would overflow float32 sums.
_MIN_PEAK = 1e-9  # Variances of smaller features approach the float32 underflow.


@dataclass(frozen=True, kw_only=True)
class FeatureImportConfig:
    """The settings of `import-feats`."""

    allow_outliers: bool


def compute_table_id(path: Path) -> str:
    """Return the content id of an ark file, or of an scp file and the ark files that it names."""
    ark_names = sorted({ark for ark, _ in kaldi.read_scp(path).values()}) if path.suffix == ".scp" else []
    return compute_digest([compute_file_id(Path(name)) for name in [str(path), *ark_names]])


def _check_value_range(table: Path, detector: OutlierDetector, allow_outliers: bool) -> None:
    if 0 < (peak := np.abs(detector.extremes).max()) < _MIN_PEAK:
        raise InputError(f"The largest magnitude in {table} is {peak:g}, expected at least {_MIN_PEAK:g}. Rescale it.")
    bounds = detector.compute_bounds()
    if allow_outliers or not describe_outlier(detector.extremes, bounds):
        return
    outliers = {
        utterance_id: description
        for utterance_id, frames in kaldi.read_features(table)
        if frames.size and (description := describe_outlier(frames.astype(np.float32), bounds))
    }
    first_id = next(iter(outliers))
    raise InputError(
        f"{table} has outliers, which would distort every model, in {format_examples(list(outliers), 20)}. "
        f"In {first_id}, {outliers[first_id]}. "
        "Remove those frames, or pass --allow-outliers if the values are intended."
    )


def import_features(
    config: FeatureImportConfig, table: Path, utt2spk: Path | None, spk2gender: Path | None, context: StepContext
) -> str:
    """Write the matrices of `table`, an ark or scp file. Without `utt2spk`, each utterance is its own speaker."""
    speaker_by_utterance = read_table(utt2spk, check_id) if utt2spk else {}
    gender_by_speaker = read_table(spk2gender, parse_gender) if spk2gender else {}
    dim = next((frames.shape[1] for _, frames in kaldi.read_features(table) if frames.size), 0)
    if not 0 < dim <= limits.DIMENSIONS:
        raise InputError(f"{table} has features of {dim} dimensions, expected 1 to {limits.DIMENSIONS}.")
    lengths: dict[str, int] = {}
    detector = OutlierDetector(dim)
    with context.create_archive({"front_end": None, "dim": dim}) as writer:
        for utterance_id, frames in kaldi.read_features(table):
            if utterance_id in lengths:
                raise InputError(f"{table} has {utterance_id} twice. Give each id once.")
            if utt2spk and utterance_id not in speaker_by_utterance:
                raise InputError(f"{utt2spk} lacks the utterance {utterance_id}. Add it.")
            if frames.size and (frames.shape[1] != dim or not (np.abs(frames) < _MAX_MAGNITUDE).all()):
                raise InputError(
                    f"{table}: {utterance_id} is not a matrix of finite numbers in {format_count(dim, 'column')}."
                )
            frames = frames.reshape(-1, dim).astype(np.float32)
            detector.add(frames)
            writer.add(frames=frames)
            lengths[utterance_id] = len(frames)
        _check_value_range(table, detector, config.allow_outliers)
        speakers = [speaker_by_utterance.get(utterance_id, utterance_id) for utterance_id in lengths]
        genders = [gender_by_speaker.get(speaker, "") for speaker in speakers]
        add_utterances(writer, list(lengths), speakers, genders, list(lengths.values()), [0] * len(lengths))
    return (
        f"{format_count(len(lengths), 'utterance')}, {format_count(sum(lengths.values()), 'frame')} "
        f"of {format_count(dim, 'dimension')}"
    )


def import_gmm(path: Path, feature_archive: Archive | None, context: StepContext) -> str:
    """Write the Kaldi text GMM at `path` as a UBM, with the front end of `feature_archive` if that is given."""
    gmm = kaldi.read_gmm(path)
    if feature_archive and feature_archive.meta["dim"] != gmm.dim:
        raise InputError(
            f"{path} has dimension {gmm.dim}, but --like {feature_archive.path} has {feature_archive.meta['dim']}."
        )
    meta = get_feature_meta(feature_archive) if feature_archive else {"front_end": None, "dim": gmm.dim}
    with context.create_archive({**meta, "route": "all", "parts": [""]}) as writer:
        add_ubm(writer, gmm)
    return f"{format_count(gmm.size, 'component')} of {format_count(gmm.dim, 'dimension')}"
