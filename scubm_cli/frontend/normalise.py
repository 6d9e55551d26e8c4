"""Normalisation over a window that slides along an utterance's speech frames."""

import numpy as np
from scipy.special import ndtri

MIN_VARIANCE = 1e-8
_BLOCK_FRAMES = 4096


def _compute_window_sizes(length: int, radius: int) -> np.ndarray:
    indices = np.arange(length)
    return (np.minimum(indices, radius) + np.minimum(indices[::-1], radius) + 1)[:, None]


def _apply_sliding_cmvn(frames: np.ndarray, radius: int) -> np.ndarray:
    indices = np.arange(len(frames))
    starts, stops = np.maximum(indices - radius, 0), np.minimum(indices + radius + 1, len(frames))

    def compute_window_mean(values: np.ndarray) -> np.ndarray:
        prefix_sums = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
        return (prefix_sums[stops] - prefix_sums[starts]) / _compute_window_sizes(len(frames), radius)

    values = frames.astype(np.float64)
    mean = compute_window_mean(values)
    return (values - mean) / np.sqrt(np.maximum(compute_window_mean(values**2) - mean**2, MIN_VARIANCE))


def _apply_feature_warping(frames: np.ndarray, radius: int) -> np.ndarray:
    """Replace each value with the Gaussian quantile of its rank among `radius` frames on either side."""
    ranks = np.zeros(frames.shape, np.int16)
    for lag in range(1, min(radius + 1, len(frames))):
        is_greater = frames[lag:] > frames[:-lag]
        ranks[lag:] += is_greater
        ranks[:-lag] += ~is_greater
    return ndtri((ranks + 0.5) / _compute_window_sizes(len(frames), radius))


def normalise_in_window(frames: np.ndarray, method: str, window: int) -> np.ndarray:
    """Return `frames`, (T, D), normalised by `method`, "sliding" or "warp", over `window` frames.

    Each window is centred on its frame, and truncated at the ends of the utterance.
    """
    normalise = _apply_sliding_cmvn if method == "sliding" else _apply_feature_warping
    radius = window // 2
    out = np.empty_like(frames)
    for start in range(0, len(frames), _BLOCK_FRAMES):
        context_start = max(start - radius, 0)
        normalised = normalise(frames[context_start : start + _BLOCK_FRAMES + radius], radius)
        out[start : start + _BLOCK_FRAMES] = normalised[start - context_start :][:_BLOCK_FRAMES]
    return out
