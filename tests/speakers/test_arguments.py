"""The modelling API with generators, lists and invalid arguments, on simulated frames."""

from dataclasses import replace

import numpy as np
import pytest

from scubm_cli.errors import InputError
from scubm_cli.gmm.adapt import Mllr, transform_means
from scubm_cli.gmm.em import grow, iter_mixup_stages
from scubm_cli.gmm.estep import Aligner
from scubm_cli.gmm.model import Gmm, Stats, add_parts
from scubm_cli.gmm.update import update
from scubm_cli.speakers import clusters, sd_si
from scubm_cli.speakers.channel import BaumWelchStats, ChannelTrainer, EigenchannelCompensator, init_subspace
from scubm_cli.speakers.enrolment import enrol, enrol_compensated
from scubm_cli.speakers.linear import LinearScorer
from scubm_cli.speakers.score_norm import ScoreMatrix, SegmentMetadata, normalise_scores
from scubm_cli.speakers.scoring import ExactScorer, TopScorer
from tests.helpers import make_random_gmm

RNG = np.random.default_rng(0)
UBM = make_random_gmm(RNG, 8, 3)
OTHER_UBM = make_random_gmm(RNG, 8, 3)
SMALL_UBM = make_random_gmm(RNG, 1, 3)
MODEL = replace(UBM, means=UBM.means + 0.3)
FRAMES = MODEL.sample_frames(200, RNG)
SUBSPACE = init_subspace(2, UBM, RNG)
METADATA = SegmentMetadata(list("abcde"), [""] * 5, [1] * 5, [0] * 5)
MATRICES = {"t": ScoreMatrix(RNG.normal(size=(5, 5)), METADATA, METADATA)}


def corrupt_frames(value):
    frames = FRAMES.copy()
    frames[17, 1] = value
    return frames


def compute_stats(frames, gmm=UBM):
    return BaumWelchStats.from_stats(iter([Aligner(gmm).stats(frames)]), gmm)


@pytest.mark.parametrize(
    "compute",
    [
        lambda speech: enrol(Aligner(UBM), speech, 16, 2).means,
        lambda speech: enrol_compensated(Aligner(UBM), speech, 16, 2, EigenchannelCompensator(SUBSPACE)).means,
        lambda speech: sd_si.fit_speaker_part(SMALL_UBM, UBM, speech, 2, 1e-3).means,
        lambda speech: sd_si.SpeakerPartAdapter(SMALL_UBM, UBM).adapt_means(speech, 2, 16).means,
        lambda speech: list(iter_mixup_stages(speech, FRAMES, 4, np.random.default_rng(0)))[-1].means,
    ],
)
def test_a_generator_gives_the_same_model_as_a_list(compute):
    blocks = np.split(FRAMES, 2)
    np.testing.assert_array_equal(compute(block for block in blocks), compute(blocks))


def test_channel_deviations_accept_a_generator():
    trainer = ChannelTrainer(SUBSPACE, UBM.weights)
    stats = [compute_stats(block) for block in np.split(FRAMES, 2)]
    np.testing.assert_array_equal(list(trainer.iter_deviations(iter(stats))), list(trainer.iter_deviations(stats)))


def test_lists_give_the_same_scores_as_arrays():
    ubm = Gmm(UBM.weights.tolist(), UBM.means.tolist(), UBM.variances.tolist())
    expected = TopScorer(UBM, [MODEL], 1, 3)(FRAMES, np.arange(1))
    assert TopScorer(ubm, [MODEL], 1, 3)(FRAMES.tolist(), [0]) == expected
    assert TopScorer(ubm, [MODEL], 1, 3).score_batch([FRAMES.tolist()], [[0]]) == [expected]


def test_a_test_without_frames_scores_zero():
    for scorer in (TopScorer(UBM, [MODEL], 1, 3), ExactScorer(UBM, [MODEL])):
        assert scorer(FRAMES[:0], [0]).tolist() == [0]


@pytest.mark.parametrize("index", [-1, 1, 10**9])
def test_a_model_index_out_of_range_is_an_error(index):
    top_scorer = TopScorer(UBM, [MODEL], 1, 3)
    for score in (
        top_scorer,
        ExactScorer(UBM, [MODEL]),
        lambda frames, row: top_scorer.score_batch([frames] * 2, [[0], row]),
    ):
        with pytest.raises(InputError, match=rf"indices in \[0, 1\), got {index}"):
            score(FRAMES, [index])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e18, 1e30])
@pytest.mark.parametrize("size", [8, 128])
@pytest.mark.parametrize("beam", [10, np.inf])
@pytest.mark.parametrize("preselect", [[], [[0, 1, 2]] * len(FRAMES)])
def test_frames_without_a_finite_likelihood_are_an_error(value, size, beam, preselect):
    aligner = Aligner(make_random_gmm(np.random.default_rng(0), size, 3), beam)
    for method, argument in (
        (aligner.stats, True),
        (aligner.compute_log_likelihoods, True),
        (aligner.select_gaussians, 2),
    ):
        with pytest.raises(InputError, match=r"frames must be (finite.*\[17, 1\]|on the scale)"):
            method(corrupt_frames(value), argument, preselect)


@pytest.mark.parametrize("scale", [1e-8, 1e6])
@pytest.mark.parametrize("constant", [0, 7])
def test_training_scales_with_the_features_despite_a_constant_dimension(scale, constant):
    frames = np.column_stack([FRAMES, np.full(len(FRAMES), constant)])
    expected, actual = (grow(frames * factor, 4, np.random.default_rng(0)) for factor in (1, scale))
    np.testing.assert_allclose(actual.variances / scale**2, expected.variances, rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gmm(UBM.weights, UBM.means, UBM.variances[:, :2]), r"variances must have shape \(8, 3\), got \(8, 2"),
        (lambda: Aligner(replace(UBM, variances=0 * UBM.variances)), "variances must be positive, got 0"),
        (lambda: Aligner(replace(UBM, weights=2 * UBM.weights)), "weights .* sum of 2"),
        (lambda: Aligner(replace(UBM, means=np.nan * UBM.means)), "means must be finite"),
        (lambda: Aligner(UBM, -1), "beam .* got -1"),
        (lambda: Aligner(UBM).stats(FRAMES.T), r"frames must have shape \(frames, 3\), got \(3, 200\)"),
        (lambda: Aligner(UBM).stats(FRAMES, preselect=np.full((200, 2), 8)), r"preselect .* \[0, 8\), got 8"),
        (lambda: Aligner(UBM).select_gaussians(FRAMES, 0), "top .* got 0"),
        (lambda: Aligner(UBM).select_gaussians(FRAMES, 3, [[0, 1]] * 200), "shortlist length 2, got 3"),
        (lambda: Stats.create_zeros(UBM) + Stats.create_zeros(SMALL_UBM), r"\(8, 3\) .* got \(1, 3\)"),
        (lambda: update(UBM, Aligner(UBM).stats(FRAMES)), "squares=True"),
        (lambda: update(UBM, Stats.create_zeros(UBM, True)), "at least one frame"),
        (lambda: grow(FRAMES, 0, RNG), "components .* got 0"),
        (lambda: grow(corrupt_frames(-1e6), 2, RNG), r"frame 17 has -1e\+06 in dimension 1"),
        (lambda: Mllr(UBM).estimate_transform(Stats.create_zeros(SMALL_UBM)), "stats.sums must have shape"),
        (lambda: transform_means(UBM, np.eye(3)), r"transform must have shape \(3, 4\)"),
        (lambda: add_parts(UBM, make_random_gmm(RNG, 2, 1)), "second.means must have shape"),
        (lambda: enrol(Aligner(UBM), [FRAMES], 16, 0), "passes .* got 0"),
        (lambda: enrol(Aligner(UBM), [FRAMES], -1, 1), "relevance .* got -1"),
        (lambda: enrol(Aligner(UBM), FRAMES, 16, 1), r"frames must have shape .* got \(3,\)"),
        (lambda: TopScorer(UBM, [MODEL], 2, 3), "number of models, 1, got 2"),
        (lambda: TopScorer(UBM, [MODEL] * 2, 1, 3), "more than 1, got 1"),
        (lambda: TopScorer(UBM, [OTHER_UBM], 1, 3), r"models\[0\].weights must equal"),
        (lambda: TopScorer(UBM, [replace(UBM, means=np.nan * UBM.means)], 1, 3), r"models\[0\].means must be finite"),
        (lambda: TopScorer(UBM, [MODEL], 1, 3)(FRAMES, [0.5]), "integer indices"),
        (lambda: LinearScorer(UBM, [MODEL], 1, True)(compute_stats(FRAMES, SMALL_UBM)), "offsets must have shape"),
        (
            lambda: EigenchannelCompensator(SUBSPACE).compensate_stats(compute_stats(FRAMES, SMALL_UBM)),
            "offsets must have shape",
        ),
        (lambda: clusters.cluster_by_kmeans(FRAMES[:2], 3, 1, RNG), "2 speakers cannot fill 3"),
        (lambda: clusters.cluster_by_warp([[np.nan]], None, 1), "log_likelihoods must be finite"),
        (lambda: sd_si.scale_ubm(UBM, 2), r"share must be a number in \(0, 1\], got 2"),
        (lambda: normalise_scores([1], [0], [0], METADATA, "T", MATRICES), "method must be one of .* got 'T'"),
        (lambda: normalise_scores([1], [0], [0], METADATA, "s", MATRICES), "matrices must have the keys"),
        (lambda: normalise_scores([1], [0], [-1], METADATA, "t", MATRICES), "test_index .* got -1"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
