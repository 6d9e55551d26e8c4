"""The E-step of an SD+SI mixture, on the few speaker components that matter to each frame.

The shared part is narrow, so a frame's posterior is spread over many shared components j, but over few speaker
components i. A coarse shared part estimates the posterior of i, and only the likely i are paired with every j.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.compute.simd import allocate_aligned_zeros, round_up
from scubm_cli.gmm import MIN_WEIGHT
from scubm_cli.gmm.estep import Aligner, iter_chunks, raise_invalid_frames
from scubm_cli.gmm.kernels import LOG_ZERO, STRIDE
from scubm_cli.gmm.model import Gmm, add_parts
from scubm_cli.speakers import sd_si_kernels as kernels
from scubm_cli.validation import as_array

BLOCK_FRAMES = 4096
_MIN_SHARED_COMPONENTS = 64  # With fewer, the coarse mixture costs what the selection saves.
_MAX_VARIANCE_SPREAD = 0.15  # See `is_applicable`. The default --ubm-share gives about 0.09.
_COARSENING_FACTOR = 16
_MAX_COARSE_COMPONENTS = 128
_KMEANS_ITERATIONS = 5
_SAMPLING_BEAM_FRACTION = 0.35  # Unbiased sampling needs a narrower beam than pruning does.
_MIN_SAMPLING_BEAM = 1.0  # Nats.


def _generate_dither(length: int, step: float) -> np.ndarray:
    """Return a low-discrepancy sequence with the standard exponential distribution. `step` is irrational."""
    return -np.log(np.arange(1, length + 1) * step % 1).astype(np.float32)


def pad_dimensions(values: np.ndarray) -> np.ndarray:
    """Return `values`, (rows, D), as float32 that is zero-padded to a multiple of the SIMD width."""
    padded = allocate_aligned_zeros(len(values), round_up(values.shape[1]))
    padded[:, : values.shape[1]] = values
    return padded


def coarsen_gmm(gmm: Gmm, size: int) -> Gmm:
    """Return `size` Gaussians, each with the moments of one k-means cluster of the components of `gmm`.

    The clusters ignore the weights and start from the farthest points. Otherwise rare components, such as those of
    tones, are absorbed, and their frames select the wrong speaker components.
    """
    moments = gmm.merge_components()
    points = (gmm.means - moments.means) / np.sqrt(moments.variances)
    norms = (points**2).sum(axis=1)
    distances = norms
    centroids = np.empty((size, gmm.dim))
    for centroid in centroids:
        centroid[:] = points[distances.argmax()]
        distances = np.minimum(distances, norms - 2 * points @ centroid + centroid @ centroid)
    for _ in range(_KMEANS_ITERATIONS):
        labels = (points @ centroids.T - (centroids**2).sum(axis=1) / 2).argmax(axis=1)
        is_member = labels == np.arange(size)[:, None]
        centroids = is_member @ points / np.maximum(is_member.sum(axis=1, keepdims=True), 1)
    memberships = is_member * gmm.weights + 1e-15  # An empty cluster gets a negligible weight.
    weights = memberships.sum(axis=1)
    memberships /= weights[:, None]
    means = memberships @ gmm.means
    return Gmm(weights, means, memberships @ gmm.variances + np.maximum(memberships @ gmm.means**2 - means**2, 0))


@dataclass(frozen=True, eq=False)
class SpeakerPartStats:
    """Posterior-weighted sums over frames and j, for each speaker component i.

    Attributes:
        counts: The occupancy, (I, 1).
        precisions: The sum of p = 1 / (aᵢ + bⱼ), (I, D).
        gradients: The sum of g = p (x − mᵢ − nⱼ), (I, D).
        squared_gradients: The sum of g², (I, D).
    """

    counts: np.ndarray
    precisions: np.ndarray
    gradients: np.ndarray
    squared_gradients: np.ndarray


@dataclass(frozen=True, eq=False)
class ComponentRows:
    """The frames that selected one speaker `component`. `sd_si_kernels` describes `logliks` and `residuals`.

    `frame_indices`, (rows,), is ascending. `beams`, (rows,), is the beam for sampling j, in nats.
    """

    component: int
    frame_indices: np.ndarray
    beams: np.ndarray
    residuals: np.ndarray
    logliks: np.ndarray


class SharedPart:
    """The shared part `gmm`, with what the selection needs whatever the speaker part is.

    Attributes:
        centre: Its global mean, (1, D).
        centred: It, with that mean subtracted.
        padded_means: The means of `centred`, (J, padded D).
        coarse: A small approximation of `gmm`.
        dither: The dither for sampling j.
    """

    def __init__(self, gmm: Gmm) -> None:
        self.centre = gmm.merge_components().means
        self.centred = replace(gmm, means=gmm.means - self.centre)
        self.padded_means = pad_dimensions(self.centred.means)
        coarse = coarsen_gmm(self.centred, min(round_up(gmm.size // _COARSENING_FACTOR), _MAX_COARSE_COMPONENTS))
        self.coarse = replace(coarse, means=coarse.means + self.centre)
        self.dither = _generate_dither(BLOCK_FRAMES + round_up(gmm.size, STRIDE), (1 + 5**0.5) / 2)


class ComponentSelector:
    """Selects speaker components of `speaker` + `shared`, and of any speaker part that differs only in its means.

    Attributes:
        log_weights: The logarithms of the speaker part's weights, (I,).
        precisions: For each speaker component, 1 / (aᵢ + bⱼ), (J, padded D).
    """

    def __init__(self, speaker: Gmm, shared: SharedPart) -> None:
        self.speaker = speaker
        self.shared = shared
        self.log_weights = np.log(np.maximum(speaker.weights, MIN_WEIGHT)).astype(np.float32)
        self._dither = _generate_dither(BLOCK_FRAMES + speaker.size, 2**0.5)
        self.precisions = []
        self._aligners = []
        for variances in speaker.variances:
            gmm = replace(shared.centred, variances=variances + shared.centred.variances)
            self.precisions.append(pad_dimensions(1 / gmm.variances))
            self._aligners.append(Aligner(gmm, recompute=False))

    @staticmethod
    def is_applicable(speaker: Gmm, shared: Gmm) -> bool:
        """Return whether `shared` is large enough for selection to be faster, and narrow enough for it to be accurate.

        The errors grow with the RMS variation of aᵢ + bⱼ over j, relative to its mean.
        """
        mean = shared.weights @ shared.variances
        spreads = shared.weights @ (shared.variances - mean) ** 2 / (speaker.variances + mean) ** 2
        is_narrow = np.sqrt(speaker.weights @ spreads.mean(axis=1)) < _MAX_VARIANCE_SPREAD
        return bool(shared.size >= _MIN_SHARED_COMPONENTS and is_narrow)

    def _create_coarse_aligner(self, speaker: Gmm) -> Aligner:
        return Aligner(add_parts(speaker, self.shared.coarse), recompute=False)

    @cached_property
    def _coarse_aligner(self) -> Aligner:
        return self._create_coarse_aligner(self.speaker)

    def estimate_differences(self, speaker: Gmm, frames: np.ndarray) -> np.ndarray:
        """Estimate how many nats each speaker component is below the best one of each of `frames`, (I, T)."""
        aligner = self._coarse_aligner if speaker is self.speaker else self._create_coarse_aligner(speaker)
        estimates = np.empty((len(frames), speaker.size), np.float32)
        for rows, logliks in aligner.iter_logliks(frames):
            kernels.compute_group_logsumexp(logliks, self.shared.coarse.size, estimates[rows])
        estimates = np.ascontiguousarray(estimates.T)
        if not estimates.min() > LOG_ZERO / 2:
            raise_invalid_frames(frames)
        return estimates.max(axis=0) - estimates

    def iter_rows(
        self, speaker: Gmm, frames: np.ndarray, is_selected: np.ndarray, sampling_beams: np.ndarray
    ) -> Iterator[ComponentRows]:
        """Yield the selected rows of `frames`, (T, D), where T is at most `BLOCK_FRAMES`.

        `is_selected` and `sampling_beams`, in nats, are (I, T).
        """
        beams = np.maximum(sampling_beams, _MIN_SAMPLING_BEAM)
        padded_frames = pad_dimensions(frames)
        padded_means = pad_dimensions(speaker.means + self.shared.centre)
        for component in np.flatnonzero(is_selected.any(axis=1)).tolist():
            frame_indices = is_selected[component].nonzero()[0]
            residuals = padded_frames.take(frame_indices, axis=0) - padded_means[component]
            row_beams = beams[component].take(frame_indices)
            for rows, logliks in self._aligners[component].iter_logliks(residuals[:, : speaker.dim]):
                yield ComponentRows(component, frame_indices[rows], row_beams[rows], residuals[rows], logliks)

    def _accumulate_block(self, speaker: Gmm, frames: np.ndarray, beam: float) -> np.ndarray:
        """Return the fields of `SpeakerPartStats` as one array, (4, I, D), with the counts repeated."""
        # Speaker components outside the beam are sampled and reweighted, as the kernels do with shared components.
        sampling_beam = np.float32(beam * _SAMPLING_BEAM_FRACTION)
        differences = self.estimate_differences(speaker, frames)
        log_importance_weights = np.maximum(differences - sampling_beam, 0)
        is_selected = log_importance_weights <= sliding_window_view(self._dither, len(frames))[: speaker.size]
        log_posteriors = np.full(differences.shape, LOG_ZERO)
        row_moments = []
        for rows in self.iter_rows(speaker, frames, is_selected, sampling_beam - differences):
            log_totals = np.empty(len(rows.logliks), np.float32)
            moments = np.empty((len(log_totals), kernels.MOMENT_COUNT, rows.residuals.shape[1]), np.float32)
            kernels.estimate_moments(
                rows.logliks,
                rows.residuals,
                rows.beams,
                rows.frame_indices,
                self.shared.dither,
                self.shared.padded_means,
                self.precisions[rows.component],
                log_totals,
                moments,
            )
            log_posteriors[rows.component, rows.frame_indices] = log_totals
            row_moments.append((rows.component, rows.frame_indices, moments))
        log_posteriors += log_importance_weights + self.log_weights[:, None]
        posteriors = np.exp(log_posteriors - log_posteriors.max(axis=0))
        posteriors /= posteriors.sum(axis=0)
        totals = np.zeros((1 + kernels.MOMENT_COUNT, *speaker.means.shape))
        totals[0] = posteriors.sum(axis=1, keepdims=True)
        for component, frame_indices, moments in row_moments:
            sums = posteriors[component].take(frame_indices) @ moments.reshape(len(moments), -1)
            totals[1:, component] += sums.reshape(kernels.MOMENT_COUNT, -1)[:, : speaker.dim]
        return totals

    def accumulate_stats(
        self, speaker: Gmm, speech: Iterable[np.ndarray], beam: float, threads: int = 1
    ) -> SpeakerPartStats:
        """Return the statistics of the (T, D) blocks of `speech` under `speaker`. `beam` is in nats."""
        checked = (as_array("frames", frames, ("frames", speaker.dim)) for frames in speech)
        blocks = chain.from_iterable(iter_chunks(frames, BLOCK_FRAMES) for frames in checked)
        block_totals = map_ordered(lambda block: self._accumulate_block(speaker, block, beam), blocks, threads)
        counts, *moments = sum(block_totals, np.zeros((1 + kernels.MOMENT_COUNT, *speaker.means.shape)))
        return SpeakerPartStats(counts[:, :1], *moments)
