"""Maximum-likelihood training: grow a mixture by splitting, with an EM pass at each size."""

from collections.abc import Iterable, Iterator

import numpy as np

from scubm_cli.errors import InputError, format_count
from scubm_cli.gmm import BEAM
from scubm_cli.gmm.axes import compute_principal_axes
from scubm_cli.gmm.estep import Aligner, iter_chunks
from scubm_cli.gmm.model import Gmm
from scubm_cli.gmm.outliers import check_no_outliers
from scubm_cli.gmm.update import compute_variance_floor, split_heaviest, update
from scubm_cli.validation import as_finite_array, as_reiterable, check_integer

MIN_FRAMES_PER_COMPONENT = 5
REFINING_PASSES = 4
_AXIS_FRAMES = 200  # For each component that is to be split.
_MIN_SAMPLE_FRAMES = 20_000
_MAX_EXACT_COMPONENTS = 128  # No beam up to this size: it saves little, and later splits amplify errors.
_HALF_NORMAL_MEAN = np.sqrt(2 / np.pi)  # The mean of the standard half-normal distribution.


def check_frame_count(component_count: int, frame_count: int, qualifier: str = "") -> None:
    """Require `MIN_FRAMES_PER_COMPONENT` frames per component. `qualifier` follows `frame_count` in the message."""
    if frame_count < MIN_FRAMES_PER_COMPONENT * component_count:
        raise InputError(
            f"{format_count(frame_count, 'speech frame')}{qualifier} cannot support "
            f"{format_count(component_count, 'component')}: expected at least {MIN_FRAMES_PER_COMPONENT} frames "
            "per component. Lower --components or add speech."
        )


def compute_sample_size(components: int, frames_per_component: int = _AXIS_FRAMES // 2) -> int:
    """Return the frame count to sample. The default suffices to estimate the axes of the last split."""
    return max(components * frames_per_component, _MIN_SAMPLE_FRAMES)


def list_mixup_sizes(components: int) -> list[int]:
    """Return the component count of each mix-up stage, roughly doubling up to `components`."""
    return [*list_mixup_sizes(-(-components // 2)), components] if components > 2 else [components]


def _run_em_iteration(gmm: Gmm, speech: Iterable[np.ndarray], beam: float, threads: int) -> Gmm:
    return update(gmm, Aligner(gmm, beam).accumulate_stats(speech, squares=True, threads=threads))


def iter_mixup_stages(
    speech: Iterable[np.ndarray],
    sample: np.ndarray,
    components: int,
    rng: np.random.Generator,
    beam: float = BEAM,
    threads: int = 1,
) -> Iterator[Gmm]:
    """Yield the mixture at each of `list_mixup_sizes`, after one EM iteration over the (T, D) blocks of `speech`.

    `sample`, (T, D), determines only the initial Gaussian and the split directions.
    """
    check_integer("components", components, 1)
    speech = as_reiterable(speech)

    def subsample_frames(size: int) -> np.ndarray:
        return sample[:: max(1, len(sample) // compute_sample_size(size))]

    mean = subsample_frames(1).mean(axis=0, dtype=np.float64)
    variance = subsample_frames(1).var(axis=0, dtype=np.float64)
    gmm = Gmm(np.ones(1), mean[None], np.maximum(variance, compute_variance_floor(mean, variance))[None])
    for size in list_mixup_sizes(components):
        axes = compute_principal_axes(Aligner(gmm, beam), subsample_frames(size), rng, threads)
        gmm = split_heaviest(gmm, size, _HALF_NORMAL_MEAN * axes)
        gmm = _run_em_iteration(gmm, speech, np.inf if size <= _MAX_EXACT_COMPONENTS else beam, threads)
        yield gmm


def grow(
    frames: np.ndarray,
    components: int,
    rng: np.random.Generator,
    threads: int = 1,
    beam: float = BEAM,
    allow_outliers: bool = False,
) -> Gmm:
    """Return a mixture of `components` Gaussians trained on `frames`, (T, D), in memory.

    `beam` is in nats. An extreme outlier is an error unless `allow_outliers`. `threads` does not change the result.
    """
    frames = as_finite_array("frames", frames, ("frames", "dim"))
    check_integer("components", components, 1)
    check_integer("threads", threads, 1)
    check_frame_count(components, len(frames))
    if not allow_outliers:
        check_no_outliers(frames)
    speech = list(iter_chunks(frames))
    *_, gmm = iter_mixup_stages(speech, frames, components, rng, beam, threads)
    for _ in range(REFINING_PASSES):
        gmm = _run_em_iteration(gmm, speech, beam, threads)
    return gmm
