"""Score normalisation by a cohort of impostors: Z, T, ZT, S and adaptive S."""

from dataclasses import dataclass, replace

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.validation import as_finite_array, as_indices, check_choice, check_integer, check_length

_MIN_COHORT_SPEAKERS = 4
_MIN_SAME_GENDER_SPEAKERS = 10  # With fewer of a gender, the whole cohort gives more stable moments.
REQUIRED_MATRICES = {"z": ("z",), "t": ("t",), "zt": ("z", "t", "zt"), "s": ("z", "t"), "as": ("z", "t")}

type Moments = tuple[np.ndarray, np.ndarray]  # Means and standard deviations.
UNIT_MOMENTS: Moments = np.zeros(1), np.ones(1)


@dataclass(frozen=True, eq=False)
class SegmentMetadata:
    """Metadata of each model, or of each test. `frames` is 0 without speech. `backgrounds` holds UBM indices."""

    speakers: np.ndarray
    genders: np.ndarray
    frames: np.ndarray
    backgrounds: np.ndarray

    def __post_init__(self) -> None:
        vars(self).update({name: np.asarray(values) for name, values in vars(self).items()})
        for name in ("genders", "frames", "backgrounds"):
            check_length(name, getattr(self, name), len(self.speakers), "entry of speakers")

    def select_rows(self, rows: np.ndarray | slice) -> SegmentMetadata:
        """Return the metadata of only `rows`."""
        return SegmentMetadata(self.speakers[rows], self.genders[rows], self.frames[rows], self.backgrounds[rows])


@dataclass(frozen=True, eq=False)
class ScoreMatrix:
    """The scores of every model against every test, (models, tests)."""

    scores: np.ndarray
    models: SegmentMetadata
    tests: SegmentMetadata


def _check_matrices(matrices: dict[str, ScoreMatrix], method: str, model_count: int) -> dict[str, ScoreMatrix]:
    """Return the matrices that `method` needs, with finite scores of consistent shapes."""
    checked = {}
    for name in REQUIRED_MATRICES[method]:
        if name not in matrices:
            raise InputError(
                f"matrices must have the keys {REQUIRED_MATRICES[method]} for method {method!r}, got {tuple(matrices)}."
            )
        matrix = matrices[name]
        row_count = model_count if name == "z" else len(matrices["t"].models.speakers)
        shape = row_count, len(matrix.tests.speakers)
        checked[name] = replace(matrix, scores=as_finite_array(f"matrices[{name!r}].scores", matrix.scores, shape))
    return checked


class SmallCohortError(InputError):
    """The cohort has too few speakers to estimate a mean and a standard deviation."""


def _select_cohort(cohort: SegmentMetadata, gender: str, ubm_index: int | None = None) -> np.ndarray:
    """Return the mask of cohort entries with speech, of `gender` if there are enough, and under `ubm_index`."""
    is_usable = cohort.frames > 0
    if ubm_index is not None:
        is_usable &= cohort.backgrounds == ubm_index
    is_same_gender = is_usable & (cohort.genders == gender)
    has_gender_cohort = gender and len(set(cohort.speakers[is_same_gender])) >= _MIN_SAME_GENDER_SPEAKERS
    is_selected = is_same_gender if has_gender_cohort else is_usable
    if (speaker_count := len(set(cohort.speakers[is_selected]))) < _MIN_COHORT_SPEAKERS:
        raise SmallCohortError(
            f"The cohort has {format_count(speaker_count, 'speaker')} with speech; "
            f"normalising needs {_MIN_COHORT_SPEAKERS}."
        )
    return is_selected


def _compute_moments(scores: np.ndarray, top: int | None) -> Moments:
    """Return each row's mean and standard deviation, over its highest `top` scores."""
    if top and top < scores.shape[1]:
        scores = np.partition(scores, -top, axis=1)[:, -top:]
    return scores.mean(axis=1, dtype=np.float64), np.maximum(scores.std(axis=1, dtype=np.float64), 1e-9)


def compute_z_moments(scores: np.ndarray, cohort: SegmentMetadata, gender: str, top: int | None) -> Moments:
    """Return the moments of each row of `scores`, (models, cohort), over the highest `top` or all for `gender`."""
    return _compute_moments(scores[:, _select_cohort(cohort, gender)], top)


def compute_cohort_moments(zt_matrix: ScoreMatrix, gender: str) -> Moments:
    """Return each cohort model's moments against the other speakers of the cohort for `gender`."""
    columns = _select_cohort(zt_matrix.tests, gender)
    is_other_speaker = zt_matrix.models.speakers[:, None] != zt_matrix.tests.speakers[columns]
    scores = zt_matrix.scores[:, columns].astype(np.float64)
    return scores.mean(axis=1, where=is_other_speaker), np.maximum(scores.std(axis=1, where=is_other_speaker), 1e-9)


def compute_t_moments(
    scores: np.ndarray, cohort: SegmentMetadata, moments: Moments | None, gender: str, ubm_index: int, top: int | None
) -> Moments:
    """Return each test's moments, from the `scores`, (cohort, tests), of the models for `gender` and `ubm_index`.

    For ZT-norm, `moments` is the result of `compute_cohort_moments`.
    """
    rows = _select_cohort(cohort, gender, ubm_index)
    scores = scores[rows].T
    if moments:
        scores = (scores - moments[0][rows]) / moments[1][rows]
    return _compute_moments(scores, top)


def apply_moments(scores: np.ndarray, method: str, z_moments: Moments, t_moments: Moments) -> np.ndarray:
    """Return `scores`, (trials,), standardised by each trial's moments. Those that `method` lacks are ignored."""
    z_scores = (scores - z_moments[0]) / z_moments[1]
    t_scores = ((z_scores if method == "zt" else scores) - t_moments[0]) / t_moments[1]
    return {"z": z_scores, "t": t_scores, "zt": t_scores}.get(method, (z_scores + t_scores) / 2)


def normalise_scores(
    scores: np.ndarray,
    model_index: np.ndarray,
    test_index: np.ndarray,
    models: SegmentMetadata,
    method: str,
    matrices: dict[str, ScoreMatrix],
    top: int = 200,
    same_gender: bool = True,
) -> np.ndarray:
    """Return `scores`, (trials,), normalised by `method`, which is a key of `REQUIRED_MATRICES`.

    `matrices` holds "z" (models × cohort), "t" (cohort × tests) and "zt" (cohort × cohort), as needed.
    A trial's cohort models are those under its model's UBM. Adaptive S uses the `top` highest cohort scores.
    """
    check_choice("method", method, REQUIRED_MATRICES)
    check_integer("top", top, 2)
    matrices = _check_matrices(matrices, method, len(models.speakers))
    scores = as_finite_array("scores", scores, ("trials",))
    model_index = as_indices("model_index", model_index, scores.shape, len(models.speakers))
    if "t" in matrices:
        test_index = as_indices("test_index", test_index, scores.shape, matrices["t"].scores.shape[1])
    normalised = np.empty(len(scores))
    genders = models.genders if same_gender else np.full(len(models.genders), "")
    top_count = top if method == "as" else None
    for ubm_index, gender in sorted(set(zip(models.backgrounds.tolist(), genders.tolist(), strict=True))):
        trials = np.flatnonzero(((models.backgrounds == ubm_index) & (genders == gender))[model_index])
        z_moments = t_moments = UNIT_MOMENTS
        if "z" in matrices:
            mean, std = compute_z_moments(matrices["z"].scores, matrices["z"].tests, gender, top_count)
            z_moments = mean[model_index[trials]], std[model_index[trials]]
        if t_matrix := matrices.get("t"):
            moments = compute_cohort_moments(matrices["zt"], gender) if "zt" in matrices else None
            mean, std = compute_t_moments(t_matrix.scores, t_matrix.models, moments, gender, ubm_index, top_count)
            t_moments = mean[test_index[trials]], std[test_index[trials]]
        normalised[trials] = apply_moments(scores[trials], method, z_moments, t_moments)
    return normalised
