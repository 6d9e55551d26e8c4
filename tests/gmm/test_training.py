import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from scubm_cli.errors import InputError
from scubm_cli.gmm.adapt import Mllr, adapt_means, supervector, transform_means
from scubm_cli.gmm.axes import compute_principal_axes
from scubm_cli.gmm.em import grow, iter_mixup_stages
from scubm_cli.gmm.estep import Aligner
from scubm_cli.gmm.model import Gmm, Stats
from scubm_cli.gmm.update import update
from tests.helpers import compute_reference_likelihood, make_random_gmm


@pytest.mark.filterwarnings("ignore:Best performing initialization")
@pytest.mark.parametrize(("beam", "tolerance"), [(np.inf, 2e-5), (10, 2e-3)])
def test_an_em_step_equals_scikit_learns(beam, tolerance):
    rng = np.random.default_rng(0)
    initial = make_random_gmm(rng, 12, 7, 1)
    frames = make_random_gmm(rng, 9, 7, 1).sample_frames(5000, rng)
    reference = GaussianMixture(
        12,
        covariance_type="diag",
        max_iter=1,
        reg_covar=0,
        weights_init=initial.weights,
        means_init=initial.means,
        precisions_init=1 / initial.variances,
    ).fit(frames.astype(float))
    updated = update(initial, Aligner(initial, beam).stats(frames, squares=True))
    for actual, expected in (
        (updated.weights, reference.weights_),
        (updated.means, reference.means_),
        (updated.variances, reference.covariances_),
    ):
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_the_likelihood_rises_with_every_pass():
    rng = np.random.default_rng(1)
    gmm = make_random_gmm(rng, 8, 4, 1)
    frames = make_random_gmm(rng, 8, 4).sample_frames(4000, rng)
    likelihoods = []
    for _ in range(8):
        gmm = update(gmm, Aligner(gmm).stats(frames, squares=True))
        likelihoods.append(compute_reference_likelihood(gmm, frames))
    assert (np.diff(likelihoods) > 0).all()


def test_training_approaches_the_true_likelihood_and_is_seeded():
    rng = np.random.default_rng(2)
    true_gmm = make_random_gmm(rng, 6, 5)
    frames, validation_frames = true_gmm.sample_frames(20_000, rng), true_gmm.sample_frames(3000, rng)
    first, repeated, other = (grow(frames, 24, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first.size == 24
    assert (
        compute_reference_likelihood(first, validation_frames)
        > compute_reference_likelihood(true_gmm, validation_frames) - 0.1
    )
    assert np.array_equal(first.means, repeated.means)
    assert not np.array_equal(first.means, other.means)


def test_a_components_axis_is_scikit_learns_first_principal_component():
    rng = np.random.default_rng(4)
    clusters = [
        rng.normal(centre, 1, (3000, 5)) + rng.normal(0, 3, (3000, 1)) * rng.normal(size=5) for centre in (0, 200)
    ]
    gmm = Gmm(np.full(2, 0.5), np.mean(clusters, axis=1), np.var(clusters, axis=1))
    axes = compute_principal_axes(Aligner(gmm), rng.permutation(np.concatenate(clusters)), rng)
    for axis, cluster in zip(axes, clusters, strict=True):
        reference = PCA(1).fit(cluster / cluster.std(axis=0))
        expected = reference.components_[0] * np.sqrt(reference.explained_variance_[0]) * cluster.std(axis=0)
        np.testing.assert_allclose(axis * np.sign(axis @ expected), expected, atol=0.01)


def test_pruning_and_quantization_barely_change_the_trained_means():
    rng = np.random.default_rng(5)
    frames = (rng.normal(size=(40_000, 12)) @ rng.normal(size=(12, 12))).astype("f4")
    pruned, exact = (
        list(iter_mixup_stages([frames], frames, 256, np.random.default_rng(0), beam))[-1] for beam in (10, np.inf)
    )
    assert np.sqrt(np.mean((pruned.means - exact.means) ** 2 / exact.variances)) < 0.02


def test_degenerate_data_gives_floored_and_correct_variances():
    rng = np.random.default_rng(3)
    frames = np.column_stack([np.full(3000, 7.0), rng.normal(10_000, 1, 3000), rng.normal(0, 1e-2, 3000)]).astype("f4")
    gmm = grow(frames, 8, rng)
    np.testing.assert_allclose(gmm.merge_components().variances[0], [1e-6, 1, 1e-4], rtol=0.1)
    constant_gmm = grow(np.ones((500, 3), "f4"), 16, rng)
    assert constant_gmm.size == 16
    assert np.isfinite(Aligner(constant_gmm).compute_log_likelihoods(frames)).all()


def test_an_unoccupied_component_is_replaced():
    gmm = Gmm(np.full(3, 1 / 3), np.array([[0.0], [1], [500]]), np.ones((3, 1)))
    updated = update(gmm, Aligner(gmm).stats(np.random.default_rng(0).normal(size=(400, 1)), squares=True))
    assert updated.size == 3
    assert np.abs(updated.means).max() < 3


def test_the_error_for_too_few_frames_gives_both_counts():
    with pytest.raises(InputError, match=r"100 speech frames cannot support 64 components"):
        grow(np.zeros((100, 2), "f4"), 64, np.random.default_rng(0))


def test_map_weighs_the_data_against_the_relevance():
    prior = Gmm(np.ones(1), np.ones((1, 1)), np.ones((1, 1)))
    assert adapt_means(prior, Aligner(prior).stats(np.full((48, 1), 5.0)), 16).means == pytest.approx(4)


def test_a_known_mllr_transform_is_recovered():
    rng = np.random.default_rng(4)
    gmm = make_random_gmm(rng, 40, 6, 6)
    true_transform = np.column_stack([np.eye(6) + rng.normal(0, 0.03, (6, 6)), rng.normal(0, 0.3, 6)])
    actual = Mllr(gmm).estimate_transform(
        Aligner(gmm).stats(transform_means(gmm, true_transform).sample_frames(60_000, rng))
    )
    np.testing.assert_allclose(actual, true_transform, atol=0.02)
    np.testing.assert_array_equal(supervector(actual)[6:12], actual[:, 1])


def test_mllr_without_data_is_the_identity():
    gmm = make_random_gmm(np.random.default_rng(5), 4, 10)
    np.testing.assert_array_equal(Mllr(gmm).estimate_transform(Stats.create_zeros(gmm)), np.eye(10, 11))


@pytest.mark.parametrize("occupancy", [1e-3, 0.1, 3])
def test_the_mllr_prior_bounds_the_shift_from_sparse_data(occupancy):
    """With data for one component, the prior of one frame allows N k / (N k + 1) of the way to the sample mean.

    N is the occupancy, and k is |ξ|² × the global variance / the component's variance, for the standardised and
    extended mean ξ. Another component moves by that shift × the projection of its own ξ.
    """
    rng = np.random.default_rng(5)
    gmm = make_random_gmm(rng, 4, 10)
    residual = rng.normal(size=10) * np.sqrt(gmm.variances[0])
    counts = np.array([occupancy, 0, 0, 0])
    stats = Stats(counts, counts[:, None] * (gmm.means + residual), np.empty((4, 0)), 0.0, 0)
    shifts = transform_means(gmm, Mllr(gmm).estimate_transform(stats)).means - gmm.means

    merged = gmm.merge_components()
    extended = np.column_stack([(gmm.means - merged.means) / np.sqrt(merged.variances), np.ones(4)])
    products = extended @ extended[0]
    data_weight = occupancy * products[0] * merged.variances[0] / gmm.variances[0]
    max_shift = residual * data_weight / (data_weight + 1)
    assert (np.abs(shifts[0]) <= np.abs(max_shift) * (1 + 1e-6)).all()
    np.testing.assert_allclose(shifts, np.outer(products / products[0], max_shift), rtol=1e-3, atol=1e-6)
