"""A frame as a speaker-dependent (SD) part plus a speaker-independent (SI) part: x = s + v.

This is Section II of the SD+SI paper, on separated modelling of SD and SI vocal characteristics for text-independent
speaker verification. Its equations were not available, so these are derived from its prose; docs/method.md gives them.
`speaker` is the SD mixture, of I components, and `shared` the SI mixture, of J.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from scubm_cli.gmm import BEAM
from scubm_cli.gmm.em import grow
from scubm_cli.gmm.estep import Aligner, iter_chunks
from scubm_cli.gmm.model import Gmm, Stats, add_parts
from scubm_cli.speakers.sd_si_selection import ComponentSelector, SharedPart, SpeakerPartStats
from scubm_cli.validation import as_finite_array, as_reiterable, check_integer, check_positive

_SAMPLES_PER_COMPONENT = 1000
_AVERAGE_VOICE_PASSES = 8
_MIN_OCCUPANCY = 1e-6
_MIN_GAUSSIANS_TO_ESTIMATE = 2048  # With fewer, too few share a frame for their rounding errors to cancel.
_MIN_SHARED_TO_SELECT = 128  # With fewer shared components, the E-step over every Gaussian is as fast.


def scale_ubm(ubm: Gmm, share: float) -> Gmm:
    """Return `ubm` scaled about its mean to the fraction `share` of its variance."""
    check_positive("share", share, 1, include_limit=True)
    centre = ubm.merge_components().means
    return Gmm(ubm.weights, centre + (ubm.means - centre) * np.sqrt(share), ubm.variances * share)


def _create_aligner(speaker: Gmm, shared: Gmm, beam: float) -> Aligner:
    combined = add_parts(speaker, shared)
    return Aligner(combined, beam, recompute=combined.size < _MIN_GAUSSIANS_TO_ESTIMATE)


def _sum_over_shared_part(speaker: Gmm, shared: Gmm, stats: Stats, squares: bool) -> SpeakerPartStats:
    """Reduce the statistics of the combined mixture. Without `squares`, `squared_gradients` is (I, 0)."""
    combined = add_parts(speaker, shared)
    stats.check_matches(combined, squares)
    counts = stats.counts[:, None]
    precisions = 1 / combined.variances
    residuals = stats.sums - counts * combined.means
    squared_gradients = counts[:, :0]
    if squares:
        squared_gradients = (stats.squares - combined.means * (residuals + stats.sums)) * precisions**2
    terms = counts, counts * precisions, residuals * precisions, squared_gradients
    ones = np.ones(shared.size)
    return SpeakerPartStats(*(ones @ term.reshape(speaker.size, shared.size, term.shape[1]) for term in terms))


def _maximise_likelihood(speaker: Gmm, stats: SpeakerPartStats, floor: np.ndarray) -> Gmm:
    # Given x, i and j, s has the mean m + a g and the variance a − a² p.
    variances = speaker.variances
    occupancy = np.maximum(stats.counts, _MIN_OCCUPANCY)
    mean_shift = variances * stats.gradients / occupancy
    second_moments = variances * (stats.counts + variances * (stats.squared_gradients - stats.precisions)) / occupancy
    new_variances = np.maximum(second_moments - mean_shift**2, floor)
    return Gmm(occupancy[:, 0] / occupancy.sum(), speaker.means + mean_shift, new_variances)


def update_speaker_part(speaker: Gmm, shared: Gmm, stats: Stats, floor: np.ndarray) -> Gmm:
    """The M-step: return the posterior-weighted mean and variance of s, with the variance floor `floor`, (D,)."""
    floor = as_finite_array("floor", np.ravel(floor), (1 if np.size(floor) == 1 else speaker.dim,))
    check_positive("The smallest of floor", floor.min())
    return _maximise_likelihood(speaker, _sum_over_shared_part(speaker, shared, stats, squares=True), floor)


def fit_speaker_part(
    initial: Gmm,
    shared: Gmm,
    speech: Iterable[np.ndarray],
    passes: int,
    floor: np.ndarray,
    beam: float = BEAM,
    threads: int = 1,
) -> Gmm:
    """Return the maximum-likelihood speaker part (the paper's equation 1), by `passes` EM iterations from `initial`.

    `speech`, in (T, D) blocks, is iterated once per pass. `floor`, (D,), is the variance floor.
    """
    check_integer("passes", passes, 1)
    speech = as_reiterable(speech)
    speaker = initial
    for _ in range(passes):
        stats = _create_aligner(speaker, shared, beam).accumulate_stats(speech, squares=True, threads=threads)
        speaker = update_speaker_part(speaker, shared, stats, floor)
    return speaker


def _can_select(speaker: Gmm, shared: Gmm, beam: float) -> bool:
    return beam < np.inf and shared.size >= _MIN_SHARED_TO_SELECT and ComponentSelector.is_applicable(speaker, shared)


class SpeakerPartAdapter:
    """MAP adaptation of the means of the average voice `average`, with the shared part `shared` and `beam` in nats."""

    def __init__(self, average: Gmm, shared: Gmm, beam: float = BEAM) -> None:
        self._average = average
        self._shared = shared
        self._beam = beam
        self._selector = ComponentSelector(average, SharedPart(shared)) if _can_select(average, shared, beam) else None

    def _accumulate_stats(self, speaker: Gmm, speech: Iterable[np.ndarray]) -> SpeakerPartStats:
        if self._selector:
            return self._selector.accumulate_stats(speaker, speech, self._beam)
        stats = _create_aligner(speaker, self._shared, self._beam).accumulate_stats(speech)
        return _sum_over_shared_part(speaker, self._shared, stats, squares=False)

    def adapt_means(self, speech: Iterable[np.ndarray], passes: int, relevance: float) -> Gmm:
        """Return the speaker part of the (T, D) blocks of `speech`. `relevance` is in frames."""
        check_integer("passes", passes, 1)
        check_positive("relevance", relevance)
        speech = as_reiterable(speech)
        speaker = average = self._average
        for _ in range(passes):
            stats = self._accumulate_stats(speaker, speech)
            # The exact maximum given the alignments, to which `update_speaker_part` converges only slowly.
            ml_means = speaker.means + stats.gradients / (stats.precisions + 1e-30)
            means = (stats.counts * ml_means + relevance * average.means) / (stats.counts + relevance)
            speaker = replace(average, means=means)
        return speaker


def init_speaker_part(ubm: Gmm, components: int, rng: np.random.Generator) -> Gmm:
    """Return an initial speaker part for the paper's form. From small variances, EM converges very slowly."""
    check_integer("components", components, 1)
    variance = ubm.merge_components().variances
    means = 0.3 * np.sqrt(variance) * rng.standard_normal((components, ubm.dim))
    return Gmm(np.full(components, 1 / components), means, np.repeat(0.1 * variance, components, axis=0))


def train_average_voice(
    ubm: Gmm, share: float, components: int, floor: np.ndarray, rng: np.random.Generator, beam: float, threads: int
) -> Gmm:
    """Return the speaker part that, added to the scaled UBM, best fits the UBM's distribution.

    It is trained on frames sampled from the UBM, so it needs no speech.
    """
    check_integer("components", components, 1)
    frames = ubm.sample_frames(max(components * _SAMPLES_PER_COMPONENT, 10_000), rng)
    unconditional = scale_ubm(grow(frames, components, rng, threads, beam, allow_outliers=True), max(1 - share, 0.1))
    speaker = replace(unconditional, means=unconditional.means - ubm.merge_components().means)
    shared = scale_ubm(ubm, share)
    if not _can_select(speaker, shared, beam):
        speech = list(iter_chunks(frames, 2048))
        return fit_speaker_part(speaker, shared, speech, _AVERAGE_VOICE_PASSES, floor, beam, threads)
    shared_part = SharedPart(shared)
    for _ in range(_AVERAGE_VOICE_PASSES):
        stats = ComponentSelector(speaker, shared_part).accumulate_stats(speaker, [frames], beam, threads)
        speaker = _maximise_likelihood(speaker, stats, floor)
    return speaker
