"""The text exporters that `kinds` declares. Each `export_*` function yields an archive as Kaldi-style text.

Every command imports this module, so it works on plain arrays and imports none of the numerical packages.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from scubm_cli.io.archive.reader import Archive
from scubm_cli.io.kaldi_text import GmmParameters, format_gmm, format_matrix, format_vector

_SCORE_LINES_PER_BLOCK = 65_536


def iter_utterance_frames(archive: Archive) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (utterance id, (frame_count, dim) frames) from a features archive."""
    frame_ranges = pairwise(accumulate(archive.read("lengths").tolist(), initial=0))
    for utterance_id, (start, stop) in zip(archive.read_strings("utterances"), frame_ranges, strict=True):
        yield utterance_id, archive.read("frames", slice(start, stop))


def iter_embeddings(archive: Archive) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (utterance id, (dim,) vector) from an embeddings archive. An utterance with no speech has none."""
    utterance_ids = archive.read_strings("utterances")
    vectors = archive.read("vectors")
    return ((utterance_ids[row], vectors[row]) for row in np.flatnonzero(archive.read("lengths")))


def iter_ubms(archive: Archive) -> Iterator[tuple[str, GmmParameters]]:
    """Return the (name, parameters) of each UBM in a UBM set's archive."""
    parameters = map(
        GmmParameters, archive.read("weights"), archive.read("means"), archive.read("variances"), strict=True
    )
    return zip(archive.read_strings("names"), parameters, strict=True)


def iter_speaker_models(archive: Archive) -> Iterator[tuple[str, GmmParameters]]:
    """Yield the (name, parameters) of each MAP model or SD+SI speaker part. A speaker with no speech has none."""
    names = archive.read_strings("models")
    ubm_indices = archive.read("backgrounds")
    ubm_weights = archive.read("base_weights")
    ubm_variances = archive.read("base_variances")
    for row in np.flatnonzero(archive.read("lengths")):
        if archive.meta["form"] == "map":
            weights = ubm_weights[ubm_indices[row]]
            variances = ubm_variances[ubm_indices[row]]
        else:
            weights = archive.read("weights", row)
            variances = archive.read("variances", row)
        yield names[row], GmmParameters(weights, archive.read("means", row), variances)


def _format_ark_entry(key: str, values: np.ndarray) -> str:
    """Return one entry of a text ark. All axes of `values` but the last are flattened into rows."""
    matrix = values if values.ndim == 2 else values.reshape(-1, values.shape[-1])
    return f"{key}  {format_matrix(matrix)}\n"


def _format_gmms(named_gmms: Iterable[tuple[str, GmmParameters]]) -> Iterator[str]:
    return (f"{name} {format_gmm(gmm)}" for name, gmm in named_gmms)


def _format_speaker_table(archive: Archive, values: Iterable[str]) -> Iterator[str]:
    speakers = archive.read_strings("speakers")
    return (f"{speaker} {value}\n" for speaker, value in zip(speakers, values, strict=True))


def _format_trials(
    archive: Archive, model_indices: np.ndarray, test_indices: np.ndarray, scores: np.ndarray
) -> Iterator[str]:
    """Yield `model test score` lines, sorted by model. The three arrays have shape (trial_count,)."""
    models = archive.read_strings("models")
    tests = archive.read_strings("tests")
    order = np.argsort(model_indices, kind="stable")
    for start in range(0, len(order), _SCORE_LINES_PER_BLOCK):
        rows = order[start : start + _SCORE_LINES_PER_BLOCK]
        trials = zip(model_indices[rows].tolist(), test_indices[rows].tolist(), scores[rows].tolist(), strict=True)
        yield "".join(f"{models[model]} {tests[test]} {score:.9g}\n" for model, test, score in trials)


def export_datasets(archive: Archive) -> Iterator[str]:
    """Yield a text ark with one matrix for each dataset. It suits any kind whose datasets are all numeric."""
    return (_format_ark_entry(name, archive.read(name)) for name in archive.merge_rules)


def export_features(archive: Archive) -> Iterator[str]:
    """Yield a text ark with each utterance's frames."""
    return (_format_ark_entry(utterance_id, frames) for utterance_id, frames in iter_utterance_frames(archive))


def export_stats(archive: Archive) -> Iterator[str]:
    """Yield a text ark. An utterance has a row for each component of each UBM: its count, then its offsets."""
    for row, utterance_id in enumerate(archive.read_strings("utterances")):
        yield _format_ark_entry(utterance_id, np.dstack([archive.read("counts", row), archive.read("offsets", row)]))


def export_ubms(archive: Archive) -> Iterator[str]:
    """Yield each UBM's name and `<DiagGMM>`."""
    return _format_gmms(iter_ubms(archive))


def export_speaker_models(archive: Archive) -> Iterator[str]:
    """Yield each speaker model's name and `<DiagGMM>`."""
    return _format_gmms(iter_speaker_models(archive))


def export_warps(archive: Archive) -> Iterator[str]:
    """Yield `speaker warp` lines."""
    return _format_speaker_table(archive, (f"{warp:.2f}" for warp in archive.read("warps")))


def export_clusters(archive: Archive) -> Iterator[str]:
    """Yield `speaker cluster` lines."""
    cluster_names = archive.read_strings("clusters")
    return _format_speaker_table(archive, (cluster_names[index] for index in archive.read("member_of")))


def export_supervectors(archive: Archive) -> Iterator[str]:
    """Yield `speaker [ vector ]` lines."""
    return _format_speaker_table(archive, map(format_vector, archive.read("supervectors")))


def export_embeddings(archive: Archive) -> Iterator[str]:
    """Yield `utterance [ vector ]` lines."""
    return (f"{utterance_id} {format_vector(vector)}\n" for utterance_id, vector in iter_embeddings(archive))


def export_weights(archive: Archive) -> Iterator[str]:
    """Yield one line with the weight of each system."""
    yield " ".join(f"{weight:.9g}" for weight in archive.read("weights")) + "\n"


def export_scores(archive: Archive) -> Iterator[str]:
    """Yield a `model test score` line for each trial."""
    return _format_trials(archive, archive.read("model_index"), archive.read("test_index"), archive.read("scores"))


def export_score_matrix(archive: Archive) -> Iterator[str]:
    """Yield a `model test score` line for every pair of a model and a test."""
    scores = archive.read("scores")  # (test_count, model_count)
    test_indices, model_indices = np.divmod(np.arange(scores.size), scores.shape[1])
    return _format_trials(archive, model_indices, test_indices, scores.ravel())
