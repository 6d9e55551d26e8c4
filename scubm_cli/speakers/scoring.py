"""Mean log-likelihood ratios of speaker models against their common UBM.

This is equation 1 of the SC-UBM paper (see `speakers.vtln`), divided by the frame count. TopScorer is the fast scoring
of its Section 6.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scubm_cli.compute.simd import ROW_GROUP, allocate_aligned_zeros, round_up
from scubm_cli.gmm.estep import MIN_SHORTLIST_COMPONENTS, NO_PRESELECTION, Aligner
from scubm_cli.gmm.model import Gmm
from scubm_cli.speakers import kernels
from scubm_cli.speakers.adapted_models import iter_adapted_models
from scubm_cli.speakers.channel import BaumWelchStats, EigenchannelCompensator
from scubm_cli.validation import as_array, as_indices, check_finite, check_integer, check_length

_BLOCK_FRAMES = 4096
_MIN_UBMS_TO_SHARE = 3  # With two UBMs, one for each gender, a test seldom needs both.
_MAX_SHARED_DISTANCE = 2.0  # Mean squared Mahalanobis shift of the means. Score error grows with it.
_MAX_GSELECT_SIZE = 1 << 20  # Frames × selected components in a block, which bounds the memory where `top` is large.
_TILE_MODELS = 96  # Models that are scored at a time, so that their rows for one component stay in the L1 cache.


def _pad_columns(rows: np.ndarray, fill_value: float) -> np.ndarray:
    """Return `rows` with a column of `fill_value` appended, zero-padded to a multiple of the SIMD width."""
    padded_rows = allocate_aligned_zeros(len(rows), round_up(rows.shape[1] + 1))
    padded_rows[:, : rows.shape[1]] = rows
    padded_rows[:, rows.shape[1]] = fill_value
    return padded_rows


def _iter_blocks(lengths: Iterable[int], block_size: int) -> Iterator[list[tuple[int, slice]]]:
    """Yield lists of (test index, frame slice), which cut the concatenated tests into blocks of `block_size` frames."""
    block = []
    free_count = block_size
    for test, length in enumerate(lengths):
        start = 0
        while start < length:
            stop = min(length, start + free_count)
            block.append((test, slice(start, stop)))
            free_count -= stop - start
            start = stop
            if not free_count:
                yield block
                block = []
                free_count = block_size
    if block:
        yield block


class ExactScorer:
    """Scores every component of every model. Models may have their own weights and variances."""

    def __init__(self, ubm: Gmm, models: Iterable[Gmm]) -> None:
        self._ubm_aligner = Aligner(ubm, np.inf)
        self._models = [Aligner(model, np.inf) for model in models]
        for index, model in enumerate(self._models):
            as_array(f"models[{index}].means", model.gmm.means, ("components", ubm.dim))

    def __call__(self, frames: np.ndarray, model_indices: np.ndarray) -> np.ndarray:
        """Return the score of `frames`, (T, D), for each model index. With no frames the scores are 0."""
        model_indices = as_indices("model_indices", model_indices, ("trials",), len(self._models))
        if not len(frames):
            return np.zeros(len(model_indices))
        ubm_loglik = self._ubm_aligner.compute_log_likelihoods(frames).mean()
        return np.array(
            [self._models[model].compute_log_likelihoods(frames).mean() - ubm_loglik for model in model_indices]
        )


class TopScorer:
    """Scores the UBM's `top` components of each frame, for `count` models that differ from it only in their means."""

    def __init__(
        self,
        ubm: Gmm,
        models: Iterable[Gmm],
        count: int,
        top: int,
        channel: EigenchannelCompensator | None = None,
    ) -> None:
        check_integer("count", count, 0)
        check_integer("top", top, 1)
        self._aligner = Aligner(ubm)
        self._model_count = count
        self._top = top
        self._channel = channel
        self._scales = _pad_columns(ubm.variances**-0.5, 1)
        self._means = _pad_columns(ubm.means, 0)
        # The last model is the UBM, whose offsets are 0.
        self._offsets = allocate_aligned_zeros(ubm.size, count + 1, round_up(ubm.dim + 1, ROW_GROUP))
        inverse_deviations = self._scales[:, : ubm.dim]
        for index, model in enumerate(iter_adapted_models(ubm, models, count)):
            offsets = (model.means.astype(np.float32) - self._means[:, : ubm.dim]) * inverse_deviations
            constants = -0.5 * np.einsum("cd,cd->c", offsets, offsets)
            if not np.isfinite(constants).all():
                check_finite(f"models[{index}].means", model.means)
            self._offsets[:, index, : ubm.dim] = offsets
            self._offsets[:, index, ubm.dim] = constants

    def _check_test(self, frames: np.ndarray, model_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both as arrays that the kernels can index without bounds checks."""
        return (
            as_array("frames", frames, ("frames", self._aligner.gmm.dim)),
            as_indices("model_indices", model_indices, ("trials",), self._model_count),
        )

    def _shift_to_channel(self, frames: np.ndarray) -> Aligner:
        """Return the UBM shifted to the channel of `frames`. Models are offsets from it, so they shift too."""
        if not self._channel:
            return self._aligner
        gmm = self._aligner.gmm
        shift = self._channel.estimate_shifts(BaumWelchStats.from_stats([self._aligner.stats(frames)], gmm))[0]
        return Aligner(replace(gmm, means=gmm.means + shift * np.sqrt(gmm.variances)))

    def __call__(self, frames: np.ndarray, model_indices: np.ndarray) -> np.ndarray:
        """Return the score of `frames`, (T, D), for each model index. With no frames the scores are 0."""
        return self.score_batch([frames], [model_indices])[0]

    def score_batch(
        self,
        tests: Sequence[np.ndarray],
        model_index_lists: Sequence[np.ndarray],
        preselects: Sequence[np.ndarray] = (),
    ) -> list[np.ndarray]:
        """Return the scores of each of `tests`, (T, D), for its entry of `model_index_lists`.

        `preselects` may hold each test's shortlists, (T, n). A batch is faster than its tests one by one, since
        loading the models dominates the cost of a short test.
        """
        check_length("model_index_lists", model_index_lists, len(tests), "test")
        checked = list(map(self._check_test, tests, model_index_lists, strict=True))
        tests = [frames for frames, _ in checked]
        model_index_lists = [np.append(model_indices, self._model_count) for _, model_indices in checked]
        batch_size = 1 if self._channel else max(len(tests), 1)  # Each test has its own channel shift.
        totals = []
        for start in range(0, len(tests), batch_size):
            batch = slice(start, start + batch_size)
            aligner = self._shift_to_channel(tests[start])
            totals += self._sum_logliks(aligner, tests[batch], model_index_lists[batch], preselects[batch])
        return [(total[:-1] - total[-1]) / max(len(frames), 1) for total, frames in zip(totals, tests, strict=True)]

    def _sum_logliks(
        self,
        aligner: Aligner,
        tests: Sequence[np.ndarray],
        model_index_lists: Sequence[np.ndarray],
        preselects: Sequence[np.ndarray],
    ) -> list[np.ndarray]:
        """Return each test's total log-likelihood under each of its models, plus a constant of the test."""
        model_counts = np.array(list(map(len, model_index_lists)), np.int64)
        models = np.zeros((len(tests), round_up(int(model_counts.max(initial=0)))), np.uint32)
        for row, model_indices in zip(models, model_index_lists, strict=True):
            row[: len(model_indices)] = model_indices
        tile_starts = range(0, models.shape[1], _TILE_MODELS)
        model_tiles = [models[:, start : start + _TILE_MODELS].copy() for start in tile_starts]
        total_tiles = [np.zeros(tile.shape) for tile in model_tiles]
        means = _pad_columns(aligner.gmm.means, 0) if self._channel else self._means
        for block in _iter_blocks(map(len, tests), min(_BLOCK_FRAMES, 1 + _MAX_GSELECT_SIZE // self._top)):
            frames = np.concatenate([tests[test][rows] for test, rows in block])
            frame_tests = np.concatenate([np.full(rows.stop - rows.start, test, np.uint32) for test, rows in block])
            preselect = NO_PRESELECTION
            if preselects:
                preselect = np.concatenate([preselects[test][rows] for test, rows in block])
            gselect, logliks = aligner.select_gaussians(frames, self._top, preselect)
            logliks -= logliks.max(axis=1, keepdims=True)  # The shift cancels in the ratio.
            selection = _pad_columns(frames, 1), frame_tests, gselect, logliks
            for start, tile, totals in zip(tile_starts, model_tiles, total_tiles, strict=True):
                tile_counts = np.clip(model_counts - start, 0, _TILE_MODELS)
                kernels.add_offset_logliks(*selection, (means, self._scales, self._offsets), tile, tile_counts, totals)
        return [np.concatenate([tile[test] for tile in total_tiles])[:count] for test, count in enumerate(model_counts)]


class SharedShortlists:
    """Preselects components once, under the average of several UBMs that were adapted from the same one."""

    def __init__(self, ubms: Sequence[Gmm], top: int) -> None:
        check_integer("top", top, 1)
        means = np.array([gmm.means for gmm in ubms])
        average = replace(ubms[0], means=means.mean(axis=0))
        distances = (average.weights @ ((gmm.means - average.means) ** 2 / average.variances) for gmm in ubms)
        self._is_near = [distance.sum() < _MAX_SHARED_DISTANCE for distance in distances]
        # Widening keeps a component on the shortlist where the UBMs disagree about its mean.
        self._aligner = Aligner(replace(average, variances=average.variances + 2 * means.var(axis=0)))
        self._shortlist_length = 3 * top

    @staticmethod
    def is_applicable(ubms: Sequence[Gmm], top: int) -> bool:
        """Return whether shared preselection is faster than Gaussian selection under each UBM."""
        return len(ubms) >= _MIN_UBMS_TO_SHARE and ubms[0].size >= max(MIN_SHORTLIST_COMPONENTS, 32 * top)

    def score_batch(
        self,
        tests: Sequence[np.ndarray],
        scorers: Mapping[int, TopScorer],
        ubm_index_lists: Sequence[np.ndarray],
        model_index_lists: Sequence[np.ndarray],
    ) -> list[np.ndarray]:
        """Return the scores of each of `tests`, (T, D). A trial is a UBM's index, and a model of that UBM's scorer."""
        totals = [np.zeros(len(model_indices)) for model_indices in model_index_lists]
        for block in _iter_blocks(map(len, tests), _BLOCK_FRAMES):
            frames = {test: tests[test][rows] for test, rows in block}
            gselect = self._aligner.find_shortlists(np.concatenate(list(frames.values())), self._shortlist_length)
            shortlists = dict(zip(frames, np.split(gselect, np.cumsum(list(map(len, frames.values())))), strict=False))
            for index, scorer in scorers.items():
                trials = {test: mask for test in frames if (mask := ubm_index_lists[test] == index).any()}
                scores = scorer.score_batch(
                    [frames[test] for test in trials],
                    [model_index_lists[test][mask] for test, mask in trials.items()],
                    [shortlists[test] for test in trials] if self._is_near[index] else (),
                )
                for (test, mask), test_scores in zip(trials.items(), scores, strict=True):
                    totals[test][mask] += test_scores * len(frames[test])
        return [total / max(len(frames), 1) for total, frames in zip(totals, tests, strict=True)]
