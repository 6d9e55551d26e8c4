"""Approximate scoring of SD+SI models.

An adapted model costs one multiplication for each Gaussian. One that shifts speaker mean i by δ multiplies the
likelihood of Gaussian (i, j) by

    exp(δ·(y ∘ pⱼ)) × exp(−δ·(nⱼ ∘ pⱼ) − δ·(δ ∘ pⱼ) / 2),  where y = x − mᵢ and pⱼ = 1 / (aᵢ + bⱼ).

The second factor does not depend on the frame, so it is tabulated. The first varies little with j, since bⱼ is a small
part of the variance, so it is taken out of the sum over j. `sd_si_kernels.add_model_likelihoods` gives its expansion.
"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple

import numpy as np

from scubm_cli.compute.simd import allocate_aligned_zeros, round_up
from scubm_cli.gmm.estep import Aligner
from scubm_cli.gmm.kernels import LOG_ZERO, STRIDE
from scubm_cli.gmm.model import Gmm
from scubm_cli.speakers import sd_si_kernels as kernels
from scubm_cli.speakers.adapted_models import iter_adapted_models
from scubm_cli.speakers.sd_si_selection import BLOCK_FRAMES, ComponentSelector, SharedPart
from scubm_cli.validation import as_array, as_indices, check_finite, check_length

_MAX_BLOCK_TOTALS = 1 << 21  # Frames × models in a block, which bounds the memory.
_MIN_LOG_FACTOR = -25.0  # Keeps the kernel's products above the slow denormal numbers.
_SAMPLING_BEAM = 3.0  # Nats. It is narrow, since the sample of j serves only the first factor.


class PrunedScorer:
    """Scores `models`, which have their own weights and variances, on the Gaussians within the default beam."""

    def __init__(self, ubm: Gmm, models: Iterable[Gmm]) -> None:
        self._ubm_aligner = Aligner(ubm)
        # An aligner keeps its mixture, which would be most of the memory in float64.
        self._aligners = [Aligner(Gmm(*(values.astype(np.float32) for values in astuple(model)))) for model in models]

    def __call__(self, frames: np.ndarray, model_indices: np.ndarray) -> np.ndarray:
        """Return the score of `frames`, (T, D), for each model index. With no frames the scores are 0."""
        model_indices = as_indices("model_indices", model_indices, ("trials",), len(self._aligners))
        totals = [
            self._aligners[index].compute_log_likelihoods(frames, approximate=True).sum() for index in model_indices
        ]
        return (np.array(totals) - self._ubm_aligner.compute_log_likelihoods(frames).sum()) / max(len(frames), 1)


class FactoredScorer:
    """Scores `count` speaker parts, `models`, that differ from the average voice `average` only in their means.

    `shared` is the shared part. Speaker components more than `beam` nats below a frame's best one are skipped.
    """

    def __init__(self, average: Gmm, shared: Gmm, models: Iterable[Gmm], count: int, beam: float) -> None:
        self._selector = ComponentSelector(average, SharedPart(shared))
        self._model_count = count
        self._beam = beam
        width = round_up(average.dim)
        # Each row is [δ, δ²]. The average voice is the last model.
        self._shifts = allocate_aligned_zeros(average.size, count + 1, 2 * width)
        for index, model in enumerate(iter_adapted_models(average, models, count)):
            check_finite(f"models[{index}].means", model.means)
            self._shifts[:, index, : average.dim] = model.means - average.means
        self._shifts[..., width:] = self._shifts[..., :width] ** 2
        self._factors = allocate_aligned_zeros(average.size, count + 1, round_up(shared.size, STRIDE))
        self._log_scales = np.empty((average.size, count + 1), np.float32)
        for component in range(average.size):
            self._tabulate_factors(component)

    @staticmethod
    def count_model_bytes(average: Gmm, shared: Gmm) -> int:
        """Return the memory that each model takes."""
        return 4 * average.size * (round_up(shared.size, STRIDE) + 2 * round_up(average.dim) + 1)

    def _tabulate_factors(self, component: int) -> None:
        precisions = self._selector.precisions[component]
        terms = np.hstack([-self._selector.shared.padded_means * precisions, -precisions / 2])
        # A product for each model, since the rounding of one matrix product depends on the other models.
        log_factors = np.matvec(terms, self._shifts[component])
        self._log_scales[component] = log_factors.max(axis=1)
        log_factors -= self._log_scales[component, :, None]
        np.exp(log_factors.clip(_MIN_LOG_FACTOR), out=self._factors[component, :, : len(terms)])

    def score_batch(self, tests: Sequence[np.ndarray], model_index_lists: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the scores of each of `tests`, (T, D), for its entry of `model_index_lists`. An empty test gets 0."""
        check_length("model_index_lists", model_index_lists, len(tests), "test")
        if not tests:
            return []
        frames = np.concatenate([as_array("frames", test, ("frames", self._selector.speaker.dim)) for test in tests])
        lengths = list(map(len, tests))
        frame_tests = np.repeat(np.arange(len(tests)), lengths)
        # Each test's models are followed by the average voice, which is also the padding.
        model_counts = np.array([len(model_indices) for model_indices in model_index_lists], np.int64)
        test_models = np.full((len(tests), round_up(int(model_counts.max()) + 1)), self._model_count, np.int64)
        for row, model_indices in zip(test_models, model_index_lists, strict=True):
            row[: len(model_indices)] = as_indices("model_indices", model_indices, ("trials",), self._model_count)
        totals = np.zeros(test_models.shape)
        block_size = min(BLOCK_FRAMES, 1 + _MAX_BLOCK_TOTALS // test_models.shape[1])
        for start in range(0, len(frames), block_size):
            block = slice(start, start + block_size)
            logliks = self._compute_logliks(frames[block], frame_tests[block], test_models, model_counts + 1)
            block_tests, test_starts = np.unique(frame_tests[block], return_index=True)
            totals[block_tests] += np.add.reduceat(logliks, test_starts, dtype=np.float64)
        return [
            (total[:count] - total[count]) / max(length, 1)
            for total, count, length in zip(totals, model_counts, lengths, strict=True)
        ]

    def _compute_logliks(
        self, frames: np.ndarray, frame_tests: np.ndarray, test_models: np.ndarray, model_counts: np.ndarray
    ) -> np.ndarray:
        """Return each frame's log-likelihood under the first `model_counts` of its test's row of `test_models`."""
        selector = self._selector
        logliks = np.full((len(frames), test_models.shape[1]), LOG_ZERO)
        differences = selector.estimate_differences(selector.speaker, frames)
        for rows in selector.iter_rows(
            selector.speaker, frames, differences <= self._beam, _SAMPLING_BEAM - differences
        ):
            kernels.add_model_likelihoods(
                rows.logliks,
                rows.residuals,
                rows.beams,
                rows.frame_indices,
                selector.shared.dither,
                selector.shared.padded_means,
                selector.precisions[rows.component],
                selector.log_weights[rows.component],
                self._shifts[rows.component],
                self._factors[rows.component],
                self._log_scales[rows.component],
                frame_tests,
                test_models,
                model_counts,
                logliks,
            )
        return logliks
