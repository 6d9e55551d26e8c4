from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from scubm_cli.gmm.estep import Aligner
from scubm_cli.speakers.channel import BaumWelchStats, ChannelTrainer, EigenchannelCompensator, init_subspace
from scubm_cli.speakers.enrolment import enrol
from scubm_cli.speakers.linear import LinearScorer
from scubm_cli.speakers.scoring import ExactScorer, SharedShortlists, TopScorer
from tests.helpers import compute_reference_likelihood, compute_reference_logliks, make_random_gmm


def shift_means(gmm, offsets):
    return replace(gmm, means=gmm.means + offsets * np.sqrt(gmm.variances))


def make_ubm_models_and_frames(seed, size=40, dim=7, count=5, step=0.3):
    rng = np.random.default_rng(seed)
    ubm = make_random_gmm(rng, size, dim, 1)
    return (
        ubm,
        [shift_means(ubm, rng.normal(0, step, ubm.means.shape)) for _ in range(count)],
        ubm.sample_frames(150, rng),
    )


@given(st.integers(0, 99), st.integers(1, 80), st.integers(1, 35), st.integers(1, 37), st.integers(1, 20))
@example(seed=0, size=1000, dim=15, count=17, top=400)
@example(seed=0, size=30, dim=8, count=250, top=5)  # Several tiles of models.
def test_top_scoring_equals_the_reference(seed, size, dim, count, top):
    ubm, models, frames = make_ubm_models_and_frames(seed, size, dim, count)
    gselect = np.argsort(-compute_reference_logliks(ubm, frames))[:, :top]
    totals = [
        logsumexp(np.take_along_axis(compute_reference_logliks(gmm, frames), gselect, 1), axis=1).mean()
        for gmm in [ubm, *models]
    ]
    model_indices = np.random.default_rng(seed).permutation(count)
    actual = TopScorer(ubm, models, count, top)(frames, model_indices)
    np.testing.assert_allclose(actual, (np.array(totals[1:]) - totals[0])[model_indices], atol=1e-4)


@given(st.integers(0, 99), st.integers(1, 50), st.integers(1, 12), st.booleans())
def test_batched_scores_equal_single_scores(seed, count, tests, with_channel):
    ubm, models, _ = make_ubm_models_and_frames(seed, count=count)
    rng = np.random.default_rng(seed)
    scorer = TopScorer(
        ubm, models, count, 5, EigenchannelCompensator(init_subspace(2, ubm, rng)) if with_channel else None
    )
    speech = [ubm.sample_frames(length, rng) for length in rng.choice([1, 30, 700, 4500], tests)]
    model_index_lists = [rng.integers(count, size=rng.integers(1, 2 * count + 1)) for _ in speech]
    for actual, frames, model_indices in zip(
        scorer.score_batch(speech, model_index_lists), speech, model_index_lists, strict=True
    ):
        np.testing.assert_allclose(actual, scorer(frames, model_indices), atol=1e-6)


@pytest.mark.parametrize("step", [0.3, 4, 30])
def test_all_components_give_the_exact_ratio(step):
    ubm, models, frames = make_ubm_models_and_frames(0, step=step)
    frames[:50] = models[0].sample_frames(50, np.random.default_rng(0))  # With a large step, their ratios overflow.
    frames = np.tile(frames, (40, 1))
    expected = [
        compute_reference_likelihood(model, frames) - compute_reference_likelihood(ubm, frames) for model in models
    ]
    for scorer in (TopScorer(ubm, models, 5, ubm.size), ExactScorer(ubm, models)):
        np.testing.assert_allclose(scorer(frames, np.arange(5)), expected, rtol=1e-5, atol=1e-5)


def compute_reference_map(ubm, frames, logliks):
    posteriors = softmax(logliks, axis=1)
    return replace(ubm, means=(posteriors.T @ frames + 16 * ubm.means) / (posteriors.sum(axis=0)[:, None] + 16))


def test_the_second_map_pass_realigns_and_keeps_the_prior():
    ubm, models, _ = make_ubm_models_and_frames(1)
    frames = models[0].sample_frames(800, np.random.default_rng(0))
    expected = ubm
    for _ in range(2):
        expected = compute_reference_map(ubm, frames, compute_reference_logliks(expected, frames))
    np.testing.assert_allclose(enrol(Aligner(ubm), [frames], 16, 2).means, expected.means, atol=1e-3)


def test_map_under_a_large_ubm_uses_its_top_32_for_the_first_16_blocks():
    ubm, (speaker,), _ = make_ubm_models_and_frames(1, size=1024, dim=8, count=1)
    frames = speaker.sample_frames(1000, np.random.default_rng(0))
    expected = ubm
    allowed = (-compute_reference_logliks(ubm, frames)).argsort().argsort() < 32
    allowed[800:] = True
    for _ in range(2):
        expected = compute_reference_map(
            ubm, frames, np.where(allowed, compute_reference_logliks(expected, frames), -np.inf)
        )
    np.testing.assert_allclose(enrol(Aligner(ubm, 50), np.split(frames, 20), 16, 2).means, expected.means, atol=1e-3)


def test_shared_shortlists_give_the_scores_of_separate_selection():
    ubm, near_ubms, frames = make_ubm_models_and_frames(2, size=1024, dim=20, count=30, step=0.1)
    rng = np.random.default_rng(0)
    ubms = [*near_ubms, shift_means(ubm, 2)]  # The last is too far from the average to share its shortlists.
    scorers = {
        index: TopScorer(gmm, [shift_means(gmm, rng.normal(0, 0.3, ubm.means.shape)) for _ in range(2)], 2, 15)
        for index, gmm in enumerate(ubms)
    }
    frames = np.tile(frames, (30, 1))
    trials = [(30, 1), (0, 0), (7, 1), (0, 1)]
    tests = [frames[:70], frames, frames[:0], frames[100:900]]
    trial_lists = [np.array(test_trials) for test_trials in (trials[:2], trials, trials, trials[2:])]
    scores = SharedShortlists(ubms, 15).score_batch(tests, scorers, *zip(*map(np.transpose, trial_lists), strict=True))
    for actual, test, test_trials in zip(scores, tests, trial_lists, strict=True):
        expected = [scorers[index](test, np.array([model]))[0] for index, model in test_trials]
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_linear_scoring_is_the_first_order_term():
    ubm, models, frames = make_ubm_models_and_frames(2, step=1e-3)
    actual = LinearScorer(ubm, models, 5, cosine=False)(BaumWelchStats.from_stats([Aligner(ubm).stats(frames)], ubm))[0]
    np.testing.assert_allclose(
        actual,
        [compute_reference_likelihood(m, frames) - compute_reference_likelihood(ubm, frames) for m in models],
        atol=1e-5,
    )
    assert np.abs(actual).max() > 1e-4  # Well above the tolerance, so that scores of 0 would fail.


def test_a_recording_has_a_cosine_of_one_with_its_own_model():
    ubm, models, frames = make_ubm_models_and_frames(3)
    scorer = LinearScorer(ubm, [enrol(Aligner(ubm), [frames], 16, 1), models[0]], 2, cosine=True)
    target_score, impostor_score = scorer(BaumWelchStats.from_stats([Aligner(ubm).stats(frames)], ubm))[0]
    assert target_score == pytest.approx(1, abs=1e-5)
    assert abs(impostor_score) < 0.3


def test_a_known_channel_subspace_is_recovered_and_compensated():
    rng = np.random.default_rng(4)
    ubm = make_random_gmm(rng, 12, 6, 6)
    aligner = Aligner(ubm)
    true_subspace = rng.normal(0, 0.3, (2, 12, 6))

    def sample_recording(speaker, factors):
        return shift_means(ubm, speaker + np.tensordot(factors, true_subspace, 1)).sample_frames(1500, rng)

    speaker_offsets = rng.normal(0, 0.25, (25, 12, 6))
    speakers = [
        BaumWelchStats.from_stats([aligner.stats(sample_recording(speaker, rng.normal(size=2))) for _ in range(6)], ubm)
        for speaker in speaker_offsets
    ]
    subspace = init_subspace(2, ubm, rng)
    for _ in range(4):
        trainer = ChannelTrainer(subspace, ubm.weights)
        subspace = trainer.update(
            sum(trainer.accumulate_deviations(rows) for stats in speakers for rows in trainer.iter_deviations([stats])),
            150,
        )
    bases = [np.linalg.qr(basis.reshape(2, -1).T)[0] for basis in (true_subspace, subspace)]
    assert np.linalg.svd(bases[0].T @ bases[1])[1].min() > 0.98
    assert np.linalg.norm(subspace) == pytest.approx(np.linalg.norm(true_subspace), rel=0.3)

    # One model has the test's speaker, and the other only its channel.
    models = [shift_means(ubm, speaker_offsets[0]), shift_means(ubm, speaker_offsets[1] + 2 * true_subspace[0])]
    frames = sample_recording(speaker_offsets[0], [2, 0])
    channel = EigenchannelCompensator(subspace)
    stats = BaumWelchStats.from_stats([aligner.stats(frames)], ubm)
    for compensator, best_model in ((None, 1), (channel, 0)):
        assert TopScorer(ubm, models, 2, 5, compensator)(frames, np.arange(2)).argmax() == best_model
        assert LinearScorer(ubm, models, 2, False, compensator)(stats).argmax() == best_model
