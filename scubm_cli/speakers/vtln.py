"""Vocal tract length normalisation (VTLN): the likelihood of speech at each warp factor.

The SC-UBM paper is "Investigation of Speaker-Clustered UBMs based on Vocal Tract Lengths and MLLR matrices for
Speaker Verification", Odyssey 2010. Its equation 3 picks the warp factor that maximises this likelihood.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from scubm_cli.frontend.features import compute_feature_stack
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.spectra import Spectra, apply_filter_banks
from scubm_cli.frontend.vad import find_activity
from scubm_cli.gmm.estep import Aligner
from scubm_cli.speakers import WARPS

_GROUP_FRAMES = 60_000  # A longer utterance is searched in groups of frames, which bounds the memory.
_STACK_FRAMES = 16_384  # Short utterances are warped by several factors in one call, to spend less time in Python.


def group_spectra(spectra: Iterable[Spectra]) -> Iterator[list[Spectra]]:
    """Yield consecutive `spectra` in groups that end once they reach `_GROUP_FRAMES` frames."""
    group: list[Spectra] = []
    for block in spectra:
        if sum(member.frames for member in group) >= _GROUP_FRAMES:
            yield group
            group = []
        group.append(block)
    if group:
        yield group


def warp_curve(spectra: list[Spectra], aligner: Aligner, front_end: FrontEnd, exact: bool) -> tuple[np.ndarray, int]:
    """Return the total log-likelihood at each of `WARPS` (equation 3), in nats, and the speech frame count.

    Unless `exact`, the aligner's beam applies. Every frame is scored at every factor, since real curves are too flat,
    and have too many peaks, for a search on a subsample.
    """
    activity = find_activity(apply_filter_banks(spectra, front_end, (1.0,))[0], front_end)
    frame_count = int(activity.is_speech.sum())
    if frame_count == 0:
        return np.zeros(len(WARPS)), 0

    totals = []
    stack_size = max(1, _STACK_FRAMES // len(activity.frame_indices))
    for start in range(0, len(WARPS), stack_size):
        bands = apply_filter_banks(spectra, front_end, WARPS[start : start + stack_size])
        stack = compute_feature_stack(bands, front_end, activity)
        logliks = aligner.compute_log_likelihoods(stack.reshape(-1, front_end.dim), approximate=not exact)
        totals.append(logliks.reshape(len(stack), -1).sum(axis=1))
    return np.concatenate(totals), frame_count
