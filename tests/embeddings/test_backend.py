"""The back end on simulated embeddings."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from scubm_cli.embeddings import scoring
from scubm_cli.embeddings.backend import Backend, BackendConfig, train_backend
from scubm_cli.embeddings.cross_validation import BackgroundLabels, select_balanced_rows, split_folds
from scubm_cli.embeddings.plda import Plda, SpeakerStats, train_plda
from tests.embeddings.simulation import make_plda, sample_embeddings


def compute_reference_likelihood(plda, vectors):
    """Return the log-likelihood that one speaker produced all of `vectors`."""
    count = len(vectors)
    covariance = np.kron(np.eye(count), plda.within) + np.kron(np.ones((count, count)), plda.between)
    return multivariate_normal(np.tile(plda.mean, count), covariance).logpdf(vectors.ravel())


@pytest.mark.parametrize("enrolment_count", [1, 3])
def test_plda_score_is_the_likelihood_ratio(enrolment_count):
    rng = np.random.default_rng(0)
    plda = make_plda(rng)
    vectors, _ = sample_embeddings(plda, [enrolment_count + 1], rng)
    enrolment, test = vectors[:-1], vectors[-1:]
    backend = Backend(length_norm=False, plda=plda)
    actual = backend.expand_models(enrolment, np.zeros(enrolment_count)) @ backend.expand_tests(test).T
    joint, *marginals = (compute_reference_likelihood(plda, rows) for rows in (vectors, enrolment, test))
    assert actual.item() == pytest.approx(joint - sum(marginals), abs=1e-3)


def test_em_raises_the_likelihood():
    rng = np.random.default_rng(1)
    vectors, speakers = sample_embeddings(make_plda(rng, 4), rng.integers(1, 4, 60), rng)
    stats = SpeakerStats.from_vectors(vectors, speakers)
    likelihoods = [
        sum(compute_reference_likelihood(plda, vectors[speakers == speaker]) for speaker in range(60))
        for plda in (train_plda(stats, iteration_count) for iteration_count in range(5))
    ]
    assert (np.diff(likelihoods) > 0).all()


def test_em_recovers_planted_covariances():
    rng = np.random.default_rng(2)
    expected = make_plda(rng)
    actual = train_plda(SpeakerStats.from_vectors(*sample_embeddings(expected, rng.integers(1, 5, 20_000), rng)))
    np.testing.assert_allclose(actual.within, expected.within, atol=0.06)
    np.testing.assert_allclose(actual.between, expected.between, atol=0.06)


def test_lda_recovers_a_planted_speaker_subspace():
    rng = np.random.default_rng(3)
    basis = np.linalg.qr(rng.standard_normal((10, 2))).Q
    vectors, speakers = sample_embeddings(Plda(np.zeros(10), np.eye(10), 4 * basis @ basis.T), [5] * 500, rng)
    projection = train_backend(BackendConfig(lda_dim=2), vectors, speakers).projection
    assert np.linalg.svdvals(basis.T @ np.linalg.qr(projection).Q).min() > 0.99


@pytest.mark.parametrize("lda_dim", [0, 5])
def test_more_dimensions_than_recordings_give_finite_scores(lda_dim):
    rng = np.random.default_rng(4)
    vectors, speakers = sample_embeddings(make_plda(rng, 30), [2, 1, 1], rng)
    backend = train_backend(BackendConfig(lda_dim=lda_dim), vectors, speakers)
    assert np.isfinite(backend.expand_models(vectors) @ backend.expand_tests(rng.standard_normal((3, 30))).T).all()


def test_adaptation_follows_a_domain_shift_but_not_sampling_noise():
    rng = np.random.default_rng(5)
    plda = Plda(np.zeros(100), np.eye(100), np.eye(100))
    backend = Backend(np.zeros(100), length_norm=False, plda=plda)
    vectors, speakers = sample_embeddings(plda, [1] * 40, rng)
    same_domain = backend.adapt(vectors, speakers, adapt_covariances=True)
    assert np.linalg.norm(same_domain.centre) < 0.2 * np.linalg.norm(vectors.mean(axis=0))
    np.testing.assert_allclose(same_domain.plda.within, plda.within, atol=0.05)
    assert backend.adapt(vectors + 3, speakers).centre.mean() == pytest.approx(3, abs=0.1)
    assert backend.adapt(vectors + 3, np.zeros(40)) is backend

    vectors[:, 0] *= 10
    added_variances = np.diag(backend.adapt(vectors, speakers, adapt_covariances=True).plda.within - plda.within)
    assert added_variances[0] > 5 * added_variances[1:].max() > 0


@pytest.mark.parametrize("dense_ratio", [0, 1000])
def test_adaptive_s_norm_matches_the_reference(monkeypatch, dense_ratio):
    monkeypatch.setattr(scoring, "_MAX_DENSE_RATIO", dense_ratio)
    monkeypatch.setattr(scoring, "_MAX_BLOCK_VALUES", 20)
    rng = np.random.default_rng(6)
    models, tests, cohort = (rng.standard_normal((count, 5)) for count in (6, 9, 30))
    scorer = scoring.EmbeddingScorer(Backend(), cohort, top=10)
    actual = scoring.score_all_pairs(scorer.prepare_models(models), scorer.prepare_tests(tests))

    def compute_cosine(first, second):
        return first @ second / np.linalg.norm(first) / np.linalg.norm(second)

    def normalise_score(score, vector):
        top_scores = sorted(compute_cosine(vector, impostor) for impostor in cohort)[-10:]
        return (score - np.mean(top_scores)) / np.std(top_scores)

    for (row, column), score in np.ndenumerate(actual):
        pair = tests[row], models[column]
        assert score == pytest.approx(np.mean([normalise_score(compute_cosine(*pair), vector) for vector in pair]))


def make_labels(person_count, recording_count):
    """Return labels in which each recording has a channel copy, and a speed copy with its own speaker."""
    rows = [
        (f"p#{person}-{recording}{suffix}", f"p{person}{speaker_suffix}", copy)
        for person in range(person_count)
        for recording in range(recording_count)
        for copy, (suffix, speaker_suffix) in enumerate([("", ""), ("#copy1", ""), ("#speed0.9#copy1", "#speed0.9")])
    ]
    ids, speakers, copies = zip(*rows, strict=True)
    return BackgroundLabels.from_table(ids, speakers, np.array(copies))


@pytest.mark.parametrize("recording_count", [1, 3])
def test_folds_hold_out_every_copy_of_a_person(recording_count):
    labels = make_labels(12, recording_count)
    folds = split_folds(labels)
    assert len(set(labels.people)) == 12
    assert sum(len(fold.model_rows) for fold in folds) == 12 * recording_count
    for fold in folds:
        assert not set(labels.people[fold.training_rows]) & set(labels.people[fold.test_rows])
        assert set(fold.cohort_rows) <= set(fold.training_rows)
        is_same_recording = labels.recordings[fold.test_rows, None] == labels.recordings[fold.model_rows]
        assert (fold.is_trial & is_same_recording).any() == (recording_count == 1)


def test_too_few_people_give_no_folds():
    assert split_folds(make_labels(5, 3)) == []


def test_balanced_rows_take_every_person_first():
    people = np.array([0] * 20 + [1, 2, 2])
    assert sorted(people[select_balanced_rows(np.arange(23), people, 5)]) == [0, 0, 1, 2, 2]
