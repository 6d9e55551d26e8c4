"""Detection of feature values so extreme that they would dominate a mixture's variances and its variance floor."""

import numpy as np

from scubm_cli.errors import InputError

_MAX_DEVIATION = 100  # From the median, in interdecile ranges: 256 standard deviations of a Gaussian.
_SAMPLE_FRAMES = 10_000
_MIN_SAMPLE_FRAMES = 20


class OutlierDetector:
    """Accumulates the extremes and an evenly spaced sample of a stream of frames, in bounded memory."""

    def __init__(self, dim: int) -> None:
        self.extremes = np.array([np.full(dim, np.inf), np.full(dim, -np.inf)])  # Minima and maxima, (2, D).
        self._sample = [np.empty((0, dim), np.float32)]
        self._stride = 1
        self._frame_count = 0

    def add(self, frames: np.ndarray) -> None:
        """Accumulate `frames`, (T, D)."""
        if not len(frames):
            return
        np.minimum(self.extremes[0], frames.min(axis=0), out=self.extremes[0])
        np.maximum(self.extremes[1], frames.max(axis=0), out=self.extremes[1])
        while self._frame_count + len(frames) > 2 * _SAMPLE_FRAMES * self._stride:
            self._sample = [np.concatenate(self._sample)[::2]]
            self._stride *= 2
        if len(selected := frames[-self._frame_count % self._stride :: self._stride]):
            self._sample.append(selected.copy())
        self._frame_count += len(frames)

    def compute_bounds(self) -> np.ndarray:
        """Return the lowest and highest plausible value of each dimension, (2, D)."""
        sample = np.concatenate(self._sample)
        if len(sample) < _MIN_SAMPLE_FRAMES:
            return self.extremes
        low, median, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0)
        # A sparse or nearly constant dimension is measured on the scale of a typical one.
        spread = np.maximum(high - low, np.median(high - low))
        margin = np.where(spread > 0, _MAX_DEVIATION * spread, np.inf)
        return np.array([median - margin, median + margin])


def describe_outlier(frames: np.ndarray, bounds: np.ndarray) -> str | None:
    """Describe the first value of `frames`, (T, D), outside `bounds`, (2, D). Return None if there is none."""
    is_outlier = (frames < bounds[0]) | (frames > bounds[1])
    if not is_outlier.any():
        return None
    frame, dimension = np.argwhere(is_outlier)[0]
    return (
        f"frame {frame} has {frames[frame, dimension]:g} in dimension {dimension}, "
        f"expected {bounds[0, dimension]:.3g} to {bounds[1, dimension]:.3g} from the other frames"
    )


def check_no_outliers(frames: np.ndarray) -> None:
    """Reject training `frames`, (T, D), that contain an outlier."""
    detector = OutlierDetector(frames.shape[1])
    detector.add(frames)
    bounds = detector.compute_bounds()
    if describe_outlier(detector.extremes, bounds):
        raise InputError(f"frames has an outlier: {describe_outlier(frames, bounds)}. Remove it or set allow_outliers.")
