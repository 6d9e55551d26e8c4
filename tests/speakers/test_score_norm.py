import numpy as np
import pytest

from scubm_cli.io.scores import build_segment_metadata
from scubm_cli.speakers.score_norm import ScoreMatrix, SmallCohortError, normalise_scores


def standardise_score(score, cohort_scores, top=None):
    cohort_scores = np.sort(cohort_scores)[-top:] if top else cohort_scores
    return (score - np.mean(cohort_scores)) / np.std(cohort_scores)


@pytest.mark.parametrize("method", ["z", "t", "zt", "s", "as"])
def test_each_method_equals_its_definition_under_two_ubms_and_genders(method):
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(24), 2).astype(str)
    genders = np.repeat(["f", "m"], 24)
    has_speech = np.arange(48) != 5
    cohort = build_segment_metadata(speakers, genders, has_speech)
    cohort_models = build_segment_metadata(
        np.tile(speakers, 2), np.tile(genders, 2), np.tile(has_speech, 2), np.repeat([0, 1], 48)
    )
    models = build_segment_metadata(list("abcde"), ["f", "m", "f", "m", ""], np.ones(5), np.array([0, 0, 1, 1, 1]))
    tests = build_segment_metadata(list("tuvwxyz"), [""] * 7, np.ones(7))
    z, t, zt = rng.normal(size=(5, 48)), rng.normal(size=(96, 7)), rng.normal(size=(96, 48))
    matrices = {
        "z": ScoreMatrix(z, models, cohort),
        "t": ScoreMatrix(t, cohort_models, tests),
        "zt": ScoreMatrix(zt, cohort_models, cohort),
    }
    model_index, test_index, scores = rng.integers(5, size=20), rng.integers(7, size=20), rng.normal(size=20)

    expected = []
    for model, test, score in zip(model_index, test_index, scores, strict=True):
        columns = [c for c in range(48) if has_speech[c] and models.genders[model] in ("", genders[c])]
        rows = [c + 48 * models.backgrounds[model] for c in columns]
        top = 6 if method == "as" else None
        z_score = standardise_score(score, z[model, columns], top)
        t_score = standardise_score(score, t[rows, test], top)
        zt_cohort = [
            standardise_score(t[r, test], [zt[r, c] for c in columns if speakers[c] != speakers[r % 48]]) for r in rows
        ]
        expected.append(
            {"z": z_score, "t": t_score, "zt": standardise_score(z_score, zt_cohort)}.get(
                method, (z_score + t_score) / 2
            )
        )
    np.testing.assert_allclose(
        normalise_scores(scores, model_index, test_index, models, method, matrices, top=6), expected
    )


def test_a_tiny_cohort_is_rejected():
    metadata = build_segment_metadata(["a", "b"], ["", ""], np.ones(2))
    with pytest.raises(SmallCohortError):
        normalise_scores(
            np.ones(2), np.arange(2), np.arange(2), metadata, "z", {"z": ScoreMatrix(np.eye(2), metadata, metadata)}
        )
