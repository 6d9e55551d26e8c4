import numpy as np
import pytest
from scipy.stats import norm

from scubm_cli.gmm.model import Gmm, add_parts
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features
from scubm_cli.io.models import Models, read_gmms
from scubm_cli.speakers import sd_si
from tests.helpers import compute_reference_likelihood, make_random_gmm, read_dataset, read_trial_scores, run_scubm

FLOOR = np.full((1, 3), 1e-3)
TRUE_SPEAKER = Gmm(
    np.array([0.3, 0.7]), np.array([[-1.5, 1, 0], [1, -0.5, 0.5]]), np.array([[0.4, 0.6, 0.5], [0.8, 0.3, 0.5]])
)


def make_ubm_and_frames():
    rng = np.random.default_rng(0)
    ubm = make_random_gmm(rng, 4, 3, 8)
    return ubm, TRUE_SPEAKER.sample_frames(12_000, rng) + ubm.sample_frames(12_000, rng)


def test_the_likelihood_rises_and_the_true_part_is_recovered():
    ubm, frames = make_ubm_and_frames()
    speaker = Gmm(np.full(2, 0.5), np.array([[-0.3, 0, 0], [0.3, 0, 0]]), np.ones((2, 3)))
    likelihoods = []
    for _ in range(12):
        speaker = sd_si.fit_speaker_part(speaker, ubm, [frames], 1 if len(likelihoods) < 6 else 12, FLOOR)
        likelihoods.append(compute_reference_likelihood(add_parts(speaker, ubm), frames))
    assert (np.diff(likelihoods[:8]) > 0).all()
    for name, tolerance in (("weights", 0.03), ("means", 0.1), ("variances", 0.12)):
        np.testing.assert_allclose(getattr(speaker, name), getattr(TRUE_SPEAKER, name), atol=tolerance)


def test_adaptation_recovers_the_true_means():
    ubm, frames = make_ubm_and_frames()
    average = Gmm(TRUE_SPEAKER.weights, TRUE_SPEAKER.means + 0.4, TRUE_SPEAKER.variances)
    np.testing.assert_allclose(
        sd_si.SpeakerPartAdapter(average, ubm).adapt_means([frames], 5, 16).means, TRUE_SPEAKER.means, atol=0.08
    )


def compute_reference_double_sum(speaker, ubm, frames):
    total = np.zeros(len(frames))
    for i in range(speaker.size):
        for j in range(ubm.size):
            densities = norm.pdf(
                frames, speaker.means[i] + ubm.means[j], np.sqrt(speaker.variances[i] + ubm.variances[j])
            )
            total += speaker.weights[i] * ubm.weights[j] * densities.prod(axis=1)
    return np.log(total).mean()


@pytest.mark.parametrize("form", ["paper", "adapted"])
def test_the_score_equals_a_brute_force_double_sum(demo, form, tmp_path):
    directory = demo.exp / "features/sd-si"
    run_scubm(
        "train-sd",
        "--form",
        form,
        "--components",
        3,
        "--passes",
        2,
        directory / "ubm-64.h5",
        directory / "enroll.h5",
        "m.h5",
    )
    models = Models(Archive(tmp_path / "m.h5"))
    tests = Features(Archive(directory / "test.h5"))
    (tmp_path / "trials").write_text(f"{models.names[0]} {tests.ids[0]}\n")
    frames = tests.read_frames(0)
    shared_part = read_gmms(models.archive, "base_")[0]
    if form == "paper":
        alternative_loglik = compute_reference_likelihood(read_gmms(Archive(directory / "ubm-64.h5"))[0], frames)
    else:
        alternative_loglik = compute_reference_double_sum(read_gmms(models.archive, "average_")[0], shared_part, frames)
    expected = compute_reference_double_sum(next(models.iter_stored([0])), shared_part, frames) - alternative_loglik
    # The default keeps every Gaussian of so small a model, so it takes a lower --top to prune.
    for options, tolerance in (("--top=0", 1e-4), ("--top=1 --exact-top", 1e-4), ("--top=15", 1e-4), ("--top=6", 0.03)):
        run_scubm("score", *options.split(), directory / "ubm-64.h5", "m.h5", directory / "test.h5", "trials", "s.h5")
        assert list(read_trial_scores("s.h5").values()) == pytest.approx([expected], abs=tolerance)


def test_the_beam_option_applies_to_the_average_voice(demo):
    directory = demo.exp / "features/sd-si"
    for beam in ("1", "10", "inf"):
        run_scubm(
            "train-sd",
            "--components",
            3,
            "--beam",
            beam,
            directory / "ubm-64.h5",
            directory / "enroll.h5",
            f"{beam}.h5",
        )
    narrow_means, default_means, exact_means = (
        read_dataset(f"{beam}.h5", "average_means") for beam in ("1", "10", "inf")
    )
    assert 0 < np.abs(default_means - exact_means).max() < np.abs(narrow_means - exact_means).max() / 10
